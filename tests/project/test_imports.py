"""Imports between the four folders run one way, and heavy packages are imported only when used."""

import ast
import graphlib
import importlib.util
import sys
from pathlib import Path

import pytest
from support import CHECKOUT
from support.commands import run

MAY_IMPORT = {
    "reference": set(),
    "reports": set(),
    "backends": {"reference"},
    "conformance": {"reference", "backends", "reports"},
}
PARTS = ["generators", "ops", "models", "planning", "probes", "execution", "display"]
PARTS += ["diagnosis", "runner"]
PARTS += ["top", "cli"]
HEAVY = {"numba", "llvmlite", "moderngl", "torch", "jax", "onnx", "onnxruntime", "scipy"}
HEAVY |= {"pytest", "hypothesis", "coverage", "jinja2"}


def imports_of(folder):
    """Each imported name in full, with the file that imports it."""
    for file in (CHECKOUT / folder).rglob("*.py"):
        path = file.relative_to(CHECKOUT)
        package = ".".join(("poolcert", *path.parent.parts))
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, str(path)) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from ((f"{base}.{alias.name}", str(path)) for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    others = set(MAY_IMPORT) - MAY_IMPORT[folder] - {folder}
    # A bare name would find a user's own reference.py.
    banned = tuple(f"{name}." for name in (*MAY_IMPORT, *(f"poolcert.{one}" for one in others)))
    imports = list(imports_of(folder))
    assert imports
    assert [(name, file) for name, file in imports if f"{name}.".startswith(banned)] == []


def test_the_reference_needs_only_numpy_and_ml_dtypes():
    packages = {name.partition(".")[0] for name, _ in imports_of("reference")}
    assert packages - sys.stdlib_module_names <= {"poolcert", "numpy", "ml_dtypes"}


def test_the_command_line_and_the_numpy_backend_import_nothing_heavy(tmp_path):
    script = """if True:
        import sys
        from poolcert.conformance import cli
        from poolcert.conformance.execution import worker_main
        cli.main(["replay", "numpy", "avg_pool/float32/1x1x1x1/literal.0/kernel=1,1/values=1"])
        print(*sys.modules)
    """
    done = run(sys.executable, "-c", script, cwd=tmp_path)
    assert done.stdout.startswith("passed: "), done.stderr
    assert HEAVY & set(done.stdout.split()) == set()


def test_the_parts_of_the_suite_import_only_those_before_them():
    def place(dotted):
        part = dotted.split(".")[2]
        return PARTS.index(part if part in PARTS else "top")

    upward = [
        (file, name)
        for name, file in imports_of("conformance")
        if name.startswith("poolcert.conformance.") and not file.endswith("__main__.py")
        if place(name) > place(f"poolcert.{file.replace('/', '.')}")
    ]
    assert upward == []
    folders = {path.parent.name for path in (CHECKOUT / "conformance").glob("*/__init__.py")}
    assert folders == set(PARTS) - {"top"}


def test_there_is_no_import_cycle():
    files = [file for folder in MAY_IMPORT for file in (CHECKOUT / folder).rglob("*.py")]
    graph = {module_of(file.relative_to(CHECKOUT)): set() for file in files}
    for folder in MAY_IMPORT:
        for name, file in imports_of(folder):
            target = name if name in graph else name.rpartition(".")[0]
            if target in graph:
                graph[module_of(Path(file))].add(target)
    assert sum(map(len, graph.values())) > len(graph)
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError


def module_of(path):
    return ".".join(("poolcert", *path.with_suffix("").parts)).removesuffix(".__init__")


def test_few_files_lie_at_the_top():
    assert len(list((CHECKOUT / "conformance").glob("*.py"))) <= 8
    assert len([path for path in (CHECKOUT / "tests").iterdir() if path.is_file()]) <= 3
