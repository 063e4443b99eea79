import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.helpers import ROOT


def canonical(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = set(map(canonical, [*project["dependencies"], *project["optional-dependencies"]["onnx"]]))
    nodes = [node for file in ROOT.glob("clue_ft/**/*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    others = {module.partition(".")[0] for module in modules} - {"clue_ft", *sys.stdlib_module_names}
    providers = packages_distributions()
    assert "torch" in others
    assert [module for module in others if declared.isdisjoint(map(canonical, providers[module]))] == []
