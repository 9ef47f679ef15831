"""The rules of docs/development.md hold."""

import re

import pytest

from tests.manual import ROOT, imports_of

# Each may import from its own level and from those after it.
LEVELS = [["tasks"], ["training", "evaluation", "serving", "data"], ["text", "layers"]]
LIBRARY = sorted((ROOT / "nli_layers").rglob("*.py"))


def test_imports_point_one_way():
    for number, folders in enumerate(LEVELS):
        above = ("nli_apps", *(f"nli_layers.{x}" for level in LEVELS[:number] for x in level))
        for path in (path for path in LIBRARY if path.relative_to(ROOT).parts[1] in folders):
            assert not [name for name in imports_of(path) if name.startswith(above)], path


@pytest.mark.parametrize(
    "forbidden",
    [r"\bmock\b", r"(?<![\w-])--[a-z]", r"\babsl\b"],
    ids=["patching", "flags", "absl"],
)
def test_the_library_neither_patches_nor_knows_flags(forbidden):
    assert not [path.name for path in LIBRARY if re.search(forbidden, path.read_text("utf-8"))]


def test_the_shared_folders_import_and_name_no_task():
    shared = [path for path in LIBRARY if path.parent.name not in ("pairs", "summaries", "layers")]
    pattern = r"snli|autosum|tasks\.(pairs|summaries)"
    named = [path for path in shared if re.search(pattern, path.read_text("utf-8"))]
    assert named == [ROOT / "nli_layers/tasks/__init__.py"]
