"""Check that imports point down the layers, and form no cycle.

It reads `import` and `cimport` wherever they stand, in Python and in Cython. `make lint` runs it.
"""

import ast
import re
import sys
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# From the top down. Packages on one line, and those that a * stands for, may not import one another.
LAYERS = """
__main__
_cli distributed
__init__
_distributed inspection
export
measures
adaboost bagging boosting classic extra_trees forest isolation survival tree _versions
_learners.auto _learners.survival
_learners.*
_learners.bagged
_learners.ensemble
_learners.classic
_learners.cart
_effects _estimator _measures
_storage
_model _input
_engine.explain
_engine.predict
_engine.histograms
_engine.grow
_engine.criteria
_splitter
_engine.search
_engine.data
_engine.simd
_engine.data.types
_engine
"""
PACKAGE = "fastforest"
# The trees are our own. Only the export to scikit-learn's classes may touch theirs.
FOREIGN_TREES, TREE_EXPORT = ("sklearn.tree", "sklearn.ensemble"), "export._sklearn"
CYTHON_IMPORT = re.compile(r"^[ \t]*((?:from [\w.]+ )?c?import (?:\([^)]*\)|[\w., *]+))", re.MULTILINE)


def imported_names(path):
    """Yield the dotted name of everything that a file imports."""
    source = path.read_text(encoding="utf-8")
    if path.suffix != ".py":
        source = "\n".join(re.sub(r"\bcimport\b", "import", line) for line in CYTHON_IMPORT.findall(source))
    for node in ast.walk(ast.parse(source, str(path))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if node.level:
                raise SystemExit(f"{path} has a relative import. Write the module's whole name.")
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def read_graph(folder):
    """Return the names that each module imports. A module's .pyx and .pxd count as one."""
    graph = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".py", ".pyx", ".pxd"):
            module = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
            graph.setdefault(module, set()).update(imported_names(path))
    return graph


def module_of(name, modules):
    """Return the module of ours that holds a dotted name, or None."""
    package, *parts = name.split(".")
    prefixes = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
    return next((one for one in prefixes if one in modules), "__init__") if package == PACKAGE else None


def layer_of(module):
    """Return the depth of a module's layer, and its package there. The closest pattern decides."""
    found = []
    for depth, line in enumerate(LAYERS.strip().splitlines()):
        for pattern in line.split():
            package = ".".join(module.split(".")[: pattern.count(".") + 1])
            if fnmatchcase(package, pattern):
                found.append((pattern.count("."), "*" not in pattern, depth, package))
    return max(found)[2:] if found else None


def faults(folder):
    """Yield a sentence for each import that breaks a rule."""
    graph = read_graph(folder)
    ours = {module: {module_of(name, graph) for name in graph[module]} - {None, module} for module in graph}
    for module, names in graph.items():
        if module != TREE_EXPORT:
            yield from (f"{module} imports {name}." for name in names if name.startswith(FOREIGN_TREES))
        if names and layer_of(module) is None:
            yield f"{module} is in no layer."
            continue
        for other in sorted(ours[module]):
            own, theirs = layer_of(module), layer_of(other)
            if theirs is None or (own != theirs and own[0] >= theirs[0]):
                yield f"{module} imports {other}, which is not below it."
    try:
        TopologicalSorter(ours).prepare()
    except CycleError as error:
        yield f"There is a cycle: {' imports '.join(reversed(error.args[1]))}."


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / PACKAGE
    found = list(faults(folder))
    print(*found or ["Imports point down, and form no cycle."], sep="\n")
    sys.exit(bool(found))
