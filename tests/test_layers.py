"""The layout that docs/architecture.md describes."""

import ast
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "dclassify"
FAMILIES = {"trees", "svm", "balls", "neighbors", "networks", "bayes", "rules"}
LAYERS = [
    {"jit", "records"},
    {"engine"},
    {"io"},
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
    {"explorer"},
    {"cli"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
# Balls reuse the whole SVM solver.
ALLOWED = {("balls", "svm")}


def imports():
    """(file, its package, a module that it imports at its top). Functions may import upwards."""
    for path in PACKAGE.glob("*/**/*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
                yield str(path.relative_to(PACKAGE)), path.relative_to(PACKAGE).parts[0], module


def test_a_package_imports_only_those_above_it():
    upwards = [
        (file, module)
        for file, own, module in imports()
        if module.startswith("dclassify.")
        and (other := module.split(".")[1]) != own
        and RANK[other] >= RANK[own]
        and (own, other) not in ALLOWED
    ]
    assert upwards == []


def test_only_the_engine_and_the_frame_adapters_import_dask():
    users = {own for _, own, module in imports() if module.split(".")[0] in ("dask", "distributed")}
    assert users <= {"engine", "io", "data"}


def test_importing_and_help_load_no_numerical_library():
    program = (
        "import sys, dclassify.cli\n"
        "dclassify.cli.main(['--help'], standalone_mode=False)\n"
        "assert not {'numba', 'numpy', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
