"""The rules of docs/development.md hold."""

import ast
import re

import pytest

from tests.manual import ROOT, imports_of

# Each may import from its own level and from those after it.
LEVELS = [
    ["tasks"],
    ["training", "evaluation", "serving", "data", "hub"],
    ["devices", "text", "layers"],
]
LIBRARY = sorted((ROOT / "nli_layers").rglob("*.py"))


def test_imports_point_one_way():
    for number, folders in enumerate(LEVELS):
        above = ("nli_apps", *(f"nli_layers.{x}" for level in LEVELS[:number] for x in level))
        for path in (path for path in LIBRARY if path.relative_to(ROOT).parts[1] in folders):
            assert not [name for name in imports_of(path) if name.startswith(above)], path


def patches_in(source):
    """The lines that set or delete an attribute of anything imported, or that import `mock`."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    imported = {(x.asname or x.name).split(".")[0] for node in imports for x in node.names}

    def is_imported(target):
        while isinstance(target, ast.Attribute):
            target = target.value
        return isinstance(target, ast.Name) and target.id in imported

    def patches(node):
        if isinstance(node, ast.Attribute):
            return not isinstance(node.ctx, ast.Load) and is_imported(node)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("setattr", "delattr"):
            return is_imported(node.args[0])
        return node in imports and "mock" in ast.unparse(node)

    return [node.lineno for node in nodes if patches(node)]


@pytest.mark.parametrize(
    "source",
    [
        "from tensorflow.python.ops import gen_math_ops\ngen_math_ops.add_n = sum",
        "import keras\ndef patch(): keras.layers.LSTM.call, other = 1, 2",
        "import tensorflow as tf\nsetattr(tf.math, 'add_n', sum)",
        "import keras.ops\ndel keras.ops.take",
        "import os\nfrom unittest.mock import patch",
    ],
)
def test_a_patch_is_found(source):
    assert patches_in(source) == [2]


def test_nothing_is_patched():
    paths = [*LIBRARY, *(ROOT / "apps").rglob("*.py")]
    assert not [path for path in paths if patches_in(path.read_text("utf-8"))]


@pytest.mark.parametrize("forbidden", [r"(?<![\w-])--[a-z]", r"\babsl\b"])
def test_the_library_knows_no_flags(forbidden):
    assert not [path.name for path in LIBRARY if re.search(forbidden, path.read_text("utf-8"))]


def test_the_shared_folders_import_and_name_no_task():
    own = {"pairs", "summaries", "layers", "migrations"}
    shared = [path for path in LIBRARY if own.isdisjoint(path.relative_to(ROOT).parts)]
    pattern = r"snli|autosum|tasks\.(pairs|summaries)"
    named = [path for path in shared if re.search(pattern, path.read_text("utf-8"))]
    assert named == [ROOT / "nli_layers/tasks/__init__.py"]


def test_every_package_is_installed():
    listed = (ROOT / "setup.cfg").read_text("utf-8").split()
    assert {".".join(path.parent.relative_to(ROOT).parts) for path in LIBRARY} <= set(listed)


def test_the_development_page_names_only_files_that_exist():
    page = (ROOT / "docs/development.md").read_text("utf-8")
    folders = [ROOT / name for name in ("apps", "nli_layers", "tests")]
    paths = [path.as_posix() for folder in folders for path in folder.rglob("*.py")]
    for name in re.findall(r"`([\w/]+\.py)`", page):
        assert any(path.endswith(f"/{name}") for path in paths), name
