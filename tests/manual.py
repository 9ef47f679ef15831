"""The examples in the docs, and the source."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), flags=re.DOTALL)


def imports_of(path):
    """The modules that a file imports, anywhere in it, but for the type checker's alone."""
    tree = ast.parse(path.read_text("utf-8"))
    tree.body = [x for x in tree.body if not ast.unparse(x).startswith("if TYPE_CHECKING:")]
    nodes = list(ast.walk(tree))
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return plain | {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
