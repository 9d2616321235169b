"""Imports run one way, and the public interface is documented."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import cptlearn

PACKAGE = Path(cptlearn.__file__).parent
LAYERS = [
    "_tables _random _parallel _compile plotting",
    "results",
    "distributions",
    "sampling",
    "learning",
    "conditional",
    "statistics",
    "independence",
    "ratios",
    "selection",
    "shift comparison iv",
    "pipeline datasets interop",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
FILES = sorted(
    path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"
)


def imports(path):
    for node in ast.walk(ast.parse((PACKAGE / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ["cptlearn", *path.parts][: -node.level] if node.level else []
            yield [*base, *(node.module.split(".") if node.module else []), node.names[0].name]


@pytest.mark.parametrize("path", FILES, ids=str)
def test_imports_follow_the_layers(path):
    own = Path(path.parts[0]).stem
    for library, *rest in imports(path):
        assert library not in ("pandas", "polars")
        if library == "cptlearn" and rest[0] != own:
            assert RANK[rest[0]] < RANK[own], f"{path} imports {rest[0]}"
        elif library == "sklearn":
            assert not any(part.startswith("_") for part in rest), f"{path} uses a private name"


@pytest.mark.parametrize("name", cptlearn.__all__)
def test_public_objects_have_a_runnable_example(name):
    public = getattr(cptlearn, name)
    assert inspect.ismodule(public) or ">>>" in public.__doc__


def test_import_loads_no_optional_library():
    optional = {"matplotlib", "networkx", "dask", "tqdm"}
    code = f"import sys, cptlearn; print(*{optional} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).strip()
