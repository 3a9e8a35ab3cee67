"""The layout that docs/architecture.md describes."""

import ast
import graphlib
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
FAMILIES = {"trees", "svm", "balls", "neighbors", "networks", "bayes", "rules"}
LAYERS = [
    {"jit", "records"},
    {"engine"},
    {"io"},
    {"fileformat"},
    {"data"},
    {"base"},
    {"store"},
    {"report"},
    {"discrete"},
    FAMILIES,
    {"evaluation"},
    {"ensemble"},
    {"decisions"},
    {"selection"},
    {"serving"},
    {"explanation"},
    {"export"},
    {"explorer"},
    {"cli"},
    {"__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
# Balls reuse the whole SVM solver, and k-NN and RBF networks its learning of a metric.
ALLOWED = {("balls", "svm"), ("neighbors", "svm"), ("networks", "svm")}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "dclassify").rglob("*.py")
}


def modules_named(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0, "Imports are absolute, so that this test can follow them."
        inner = [f"{node.module}.{alias.name}" for alias in node.names]
        return [name if name in MODULES else node.module for name in inner]
    return []


@cache
def imports():
    """For each module, all that it imports: at its top, inside functions or only for types."""
    return {
        module: {
            name for node in ast.walk(ast.parse(path.read_text())) for name in modules_named(node)
        }
        for module, path in MODULES.items()
    }


def package_of(module):
    return module.split(".")[1] if module.startswith("dclassify.") else None


def test_a_package_imports_only_those_above_it():
    upwards = [
        (module, imported)
        for module, all_imported in imports().items()
        for imported in all_imported
        if (own := package_of(module))
        and (other := package_of(imported)) not in (own, None)
        and RANK[other] >= RANK[own]
        and (own, other) not in ALLOWED
    ]
    assert upwards == []


def test_no_modules_import_each_other_in_a_circle():
    try:
        graphlib.TopologicalSorter(imports()).prepare()
        circle = []
    except graphlib.CycleError as error:
        circle = error.args[1]
    assert circle == []


def test_no_learner_imports_dask():
    users = {
        package_of(module)
        for module, all_imported in imports().items()
        if any(name.split(".")[0] in ("dask", "distributed") for name in all_imported)
    }
    assert users <= {"engine", "io", "data", "cli"}


def test_importing_and_help_load_no_numerical_library():
    program = (
        "import sys, dclassify.cli\n"
        "dclassify.cli.main(['--help'], standalone_mode=False)\n"
        "assert not {'numba', 'numpy', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
