"""Imports run one way, and all five models have one layout."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import bayes_edu

PACKAGE = Path(bayes_edu.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in PACKAGE.rglob("*.py")
}


def imported(nodes):
    """Our modules that these statements import."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            parts = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {part if part in MODULES else node.module for part in parts}
    return names & MODULES.keys()


def test_no_modules_import_one_another_in_a_circle():
    graph = {name: imported(tree.body) for name, tree in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_import_of_ours_hides_in_a_function():
    hidden = {
        (name, target)
        for name, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        for target in imported(ast.walk(node))
    }
    assert not hidden


def test_only_a_model_imports_its_own_parts():
    for name, tree in MODULES.items():
        for target in imported(ast.walk(tree)):
            if target.startswith("bayes_edu.models."):
                assert name.split(".")[:3] == target.split(".")[:3], (name, target)


@pytest.mark.parametrize("model", [path.parent.name for path in PACKAGE.glob("models/*/model.py")])
def test_every_model_has_the_same_parts(model):
    parts = ("graph", "data", "fit", "predict", "checks", "plots", "sampler", "analyses", "example")
    assert {f"bayes_edu.models.{model}.{part}" for part in parts} <= MODULES.keys()
