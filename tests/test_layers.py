"""Each folder imports only those above it, and one folder imports Spark."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "mfi_core"
LAYERS = [
    *("errors", "machine", "team", "jit", "settings", "summary", "search", "flow", "store"),
    *(
        "history",
        "algorithms",
        "inputs",
        "job",
        "spark",
        "synthetic",
        "analysis",
        "spark.ml",
        "cli",
    ),
    "__main__",
]
MODULES = [path for path in sorted(SOURCE.rglob("*.py")) if path != SOURCE / "__init__.py"]


def layer_of(*names):
    """`spark/ml` asks the questions of `analysis` in Spark's tasks, so it is a layer of its own."""
    return ".".join(names[:2]) if ".".join(names[:2]) in LAYERS else names[0]


def home(path):
    return layer_of(*path.relative_to(SOURCE).with_suffix("").parts)


def imports(path):
    """Wherever they stand, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_above_it(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    paths = [path for path in MODULES if home(path) == layer]
    assert paths
    for path in paths:
        for package, *inside in imports(path):
            assert package != "mfi_core" or not inside or layer_of(*inside) in allowed, path
            assert package not in ("pyspark", "py4j") or layer.startswith("spark"), path


def test_every_module_is_in_a_layer():
    assert {home(path) for path in MODULES} == set(LAYERS)


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in MODULES)
    names = [
        node.name.lstrip("_") for t in trees for node in t.body if isinstance(node, ast.ClassDef)
    ]
    assert {name for name in names if names.count(name) > 1} == set()
