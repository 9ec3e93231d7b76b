"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import re
from collections import Counter
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from cc2.runtime.calls.steps import TRANSITIONS

ROOT = Path(__file__).parents[1]
FOLDERS = ("arith", "compiler", "runtime", "webapp", "cli")

# Parts that are imported by their own names, and not through the package above them.
DIRECT = (
    # These load z3, oxidd or an optional extra, which their package must not load for everyone.
    "cc2.compiler.analysis.diff",
    "cc2.compiler.analysis.floors",
    "cc2.compiler.analysis.never",
    "cc2.compiler.analysis.smt",
    "cc2.compiler.prover.dependencies",
    "cc2.compiler.prover.game",
    "cc2.compiler.prover.hidden",
    "cc2.compiler.prover.playbook",
    "cc2.compiler.prover.prove",
    "cc2.compiler.prover.strategy_diff",
    "cc2.runtime.gate.offline",
    "cc2.runtime.store.backends.postgres",
    # import-linter says who may use these, so it has to see their names.
    "cc2.runtime.composition.reconcile",
    "cc2.runtime.registry.changes",
    "cc2.runtime.store.repositories",
)


@cache
def modules():
    """Each module's syntax tree, with the package that it is in."""
    paths = (path.relative_to(ROOT) for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
    return {path: (".".join(("cc2", *path.parent.parts)), ast.parse((ROOT / path).read_bytes())) for path in paths}


def is_within(name, package):
    return f"{name}.".startswith(f"{package}.")


def test_a_package_is_used_only_through_what_it_exports():
    interfaces = {
        package: ast.literal_eval(node.value)
        for path, (package, tree) in modules().items()
        for node in tree.body
        if path.name == "__init__.py" and isinstance(node, ast.Assign) and node.targets[0].id == "__all__"
    }
    bypasses = []
    for path, (package, tree) in modules().items():
        for node in (each for each in ast.walk(tree) if isinstance(each, ast.ImportFrom)):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                direct = [part for part in DIRECT if is_within(f"{source}.{alias.name}", part)]
                crossed = [
                    each
                    for each in interfaces
                    if is_within(source, each)
                    and not is_within(package, each)
                    and all(is_within(each, part) for part in direct)
                ]
                if crossed and (crossed != [source] or alias.name not in interfaces[source]):
                    bypasses.append(f"{path}: {source}.{alias.name}")

    assert len(interfaces) > 30
    assert not bypasses


def test_private_names_of_other_libraries_are_imported_only_in_compat_files():
    private = [
        f"{path}: {name}"
        for path, (_, tree) in modules().items()
        for node in ast.walk(tree)
        if path.name != "_compat.py" and isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0)
        for name in (f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names)
        if not is_within(name, "cc2") and re.search(r"(^|\.)_(?!_)", name)
    ]

    assert not private


def test_no_class_name_means_two_things():
    trees = [*(tree for _, tree in modules().values()), ast.parse((ROOT / "src/cc2/errors.py").read_bytes())]

    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))

    # `cc2.BadInput` and arith's are both public names, and both say that the caller's input is wrong.
    assert [name for name, count in names.items() if count > 1] == ["BadInput"]


def test_the_architecture_page_shows_the_table_of_states():
    rows = re.findall(r"^\| (?:`(\w+)`|\(new\)) \| (`.*`) \|$", (ROOT / "docs/architecture.md").read_text(), re.M)

    shown = {state or None: tuple(re.findall(r"\w+", following)) for state, following in rows}

    assert shown == {state: following for state, following in TRANSITIONS.items() if following}
