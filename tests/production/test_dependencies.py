"""pyproject.toml declares exactly the libraries that the shipped code imports."""

import ast
import sys
import tomllib
from collections import defaultdict
from importlib.metadata import distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.production.environments import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = {
    canonicalize_name(requirement.name): requirement
    for group in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values())
    for requirement in map(Requirement, group)
    if requirement.name != "cc2"
}
# LangChain's `init_chat_model` imports the first two for us, and of tzdata only files are read.
USED_INDIRECTLY = {"langchain-openai", "openai", "tzdata"}


def imported_names(path):
    """The dotted name of everything that a file imports from another library, even inside a function."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name for name in names if name.partition(".")[0] not in {"cc2", *sys.stdlib_module_names})


def module_owners():
    """Each installed module's distribution. It goes by file, as several distributions share `langgraph`."""
    return {
        ".".join(file.with_suffix("").parts).removesuffix(".__init__"): canonicalize_name(distribution.name)
        for distribution in distributions()
        for file in distribution.files or ()
        if file.suffix == ".py"
    }


@pytest.fixture(scope="module")
def importers():
    """For each library, the shipped files that import it."""
    owners, found = module_owners(), defaultdict(set)
    for shipped in (ROOT / "src/cc2").iterdir():
        for path in [shipped] if shipped.suffix == ".py" else shipped.resolve().rglob("*.py"):
            for name in imported_names(path):
                while name not in owners and "." in name:
                    name = name.rpartition(".")[0]
                found[owners.get(name, name)].add(path.relative_to(ROOT))
    return found


def test_every_imported_library_is_declared(importers):
    assert {library: paths for library, paths in importers.items() if library not in REQUIREMENTS} == {}


def test_every_declared_library_is_used(importers):
    assert REQUIREMENTS.keys() - importers.keys() == USED_INDIRECTLY


def test_a_library_that_a_compat_module_imports_is_bounded_to_one_minor_release(importers):
    fragile = [library for library, paths in importers.items() if any(path.name == "_compat.py" for path in paths)]
    assert "langgraph" in fragile
    for library in fragile:
        bounds = {bound.operator: bound.version for bound in REQUIREMENTS[library].specifier}
        major, minor, *_ = *map(int, bounds[">="].split(".")), 0
        assert bounds.get("<") == f"{major}.{minor + 1}", library
