"""One HTML page that needs no other file.

Users' text is set by the browser, never drawn by Matplotlib, so any script is legible wherever
the browser has a font for it, and a `$` is a dollar sign.
"""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from nli_layers.atomic import staged
from nli_layers.evaluation.heat_maps import HeatMap, ShadedChat
from nli_layers.evaluation.table import Table

History = Sequence[Mapping[str, float]]


def write_report(
    path: Path,
    title: str,
    tables: Sequence[Table] = (),
    heat_maps: Sequence[HeatMap | ShadedChat] = (),
    history: History = (),
) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html.jinja").render(
        title=title,
        tables=tables,
        heat_maps=[each.narrowed() for each in heat_maps if isinstance(each, HeatMap)],
        chats=[each for each in heat_maps if isinstance(each, ShadedChat)],
        curves=history and _curves(history),
    )
    with staged(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _curves(history: History) -> str:
    """An SVG with a panel for each metric, and in it a line for training and one for dev."""
    import matplotlib.figure  # Slow to import, and only a run has curves.

    keys = [key for epoch in history for key in epoch if key != "epoch"]
    names = list(dict.fromkeys(key.removeprefix("dev_") for key in keys))
    lines = -(-len(names) // 4)
    figure = matplotlib.figure.Figure(figsize=(11, 2.3 * lines), layout="constrained")
    for number, name in enumerate(names, start=1):
        axes = figure.add_subplot(lines, 4, number, title=name.replace("_", " "), xlabel="epoch")
        for split, key, colour in (("train", name, "C0"), ("dev", f"dev_{name}", "C1")):
            if points := [(epoch["epoch"], epoch[key]) for epoch in history if key in epoch]:
                axes.plot(*zip(*points, strict=True), ".-", color=colour, label=split)
        axes.locator_params(axis="x", integer=True, nbins=5)
        axes.legend(frameon=False)
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return svg.getvalue()[svg.getvalue().index("<svg") :]
