"""Works out the bindings that a change makes and ends, under the rules of revisions and retirement."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from cc2.compiler.checking import delegation_problems
from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import Program
from cc2.runtime.store.repositories.registry import bindings as binding_rows

from ...store import hashing
from .. import bindings, history
from ..bindings import PLAN_TYPES, Binding, Key, facts_named_by
from ..errors import Stale
from ..records import REVISED_KINDS, Kind, RevisedKind, generation_label
from ..snapshot import Snapshot
from .change import Change


class BindingsDraft:
    """The next generation as a change would leave it, with the problems that would refuse it.

    `bound` maps what changes to its new binding, or to None when it ends. `delegates` is false if no delegation can
    bear on the change.
    """

    def __init__(self, before: Snapshot, change: Change) -> None:
        self.bound: dict[Key, Binding | None] = {}
        self.moved: dict[Key, Binding] = {}
        self.problems: list[Diagnostic] = []
        self.notes: list[str] = []
        self._before = before
        self._change = change
        self._tx = before.tx
        self._kinds_meant = (change.kind,) if change.kind else REVISED_KINDS
        if change.files is not None:
            self._publish_files(change.files)
        for kind, name, plan in bindings.declared(change.install):
            self._bind(bindings.bind_plan(kind, name, plan, "python", {}))
        if change.rollback:
            self._roll_back(*change.rollback)
        for name in change.retire:
            self._retire(name)
        for name, value in change.host.items():
            self._set(("host", name), None if value is None else bindings.bind_json("host", name, value))
        self._keep_facts_in_use()
        self._check_members()
        self._note_namesakes()
        self._check_owners()
        self.after = before.overlaid(
            {**self.moved, **self.bound}, accepts_model_change=bool(change.accept_model_change)
        )
        self._check_facts()
        self.delegates = any(kind in PLAN_TYPES for kind, _ in self.bound) and bool(
            bindings.callees_named_by(self.bound.values()) or binding_rows.has_ever_delegated(self._tx)
        )
        if self.delegates and not self.problems:
            self._check_delegation()

    def _drafted(self, kind: Kind, name: str) -> Binding | None:
        return self.bound[kind, name] if (kind, name) in self.bound else self._before.get(kind, name)

    def _set(self, key: Key, binding: Binding | None) -> None:
        live = self._before.get(*key)
        if (live and live.digest) == (binding and binding.digest):
            self.bound.pop(key, None)
        else:
            self.bound[key] = binding
            self.moved.pop(key, None)

    def _refuse(self, code: str, message: str, binding: Binding, hint: str) -> None:
        span = binding.plan.span if binding.since == 0 else None
        self.problems.append(Diagnostic("error", code, message, span, hint))

    def _publish_files(self, program: Program) -> None:
        live = [binding for kind in PLAN_TYPES for binding in self._before.all(kind)]
        digests = {source.path: hashing.digest(source.text) for source in self._change.sources}
        for kind, name, plan in bindings.declared(program):
            self._bind(bindings.bind_plan(kind, name, plan, "file", digests))
        for binding in live:
            if binding.origin == "file" and binding.name not in getattr(program, f"{binding.kind}s"):
                retiring = binding.kind in self._kinds_meant and binding.name in self._change.retire
                if binding.kind in REVISED_KINDS and not self._change.prune and not retiring:
                    message = f"the {binding.kind} {binding.identity} is live, but is not in these files"
                    how = "--prune" if self._change.prune is not None else f"`{self._retire_command(binding)}`"
                    hint = f"the paths must hold the store's whole program: add its file, or retire it with {how}"
                    self._refuse("missing_from_files", message, binding, hint)
                self._set((binding.kind, binding.name), None)

    def _retire_command(self, binding: Binding) -> str:
        words = ["cc2 retire", binding.name]
        if all(self._before.get(kind, binding.name) for kind in REVISED_KINDS):
            words.append(f"--kind {binding.kind}")
        if binding.kind == "agent" and self._before.coalitions_of(binding.name):
            words.append("--with-coalitions")
        return " ".join(words)

    def _bind(self, new: Binding) -> None:
        key = (new.kind, new.name)
        live = self._before.get(*key)
        if live and live.digest == new.digest:
            if new.origin == "file" and (live.origin, live.fingerprint) != (new.origin, new.fingerprint):
                self.moved[key] = new
        elif new.revision is not None and (earlier := self._revision(*key, new.revision)):
            if earlier.digest != new.digest:
                message = (
                    f"the {new.kind} {new.identity} was published in {generation_label(earlier.since)} "
                    "with other content, and a revision never changes"
                )
                self._refuse("revision_reused", message, new, "give it a new revision")
            elif live is None and new.origin == "file":
                self.notes.append(
                    f"the {new.kind} {new.identity} stays retired: give it a new revision, or roll back to this one"
                )
                return
        self._set(key, new)

    def _revision(self, kind: Kind, name: str, revision: str) -> Binding | None:
        return bindings.of_revision(self._tx, kind, name, revision, self._before.generation)

    def _check_name(self, name: str) -> None:
        generation = self._before.generation
        last = [found for kind in self._kinds_meant if (found := bindings.latest(self._tx, kind, name, generation))]
        if not last and not any(self._drafted(kind, name) for kind in self._kinds_meant):
            raise history.unknown_name(self._tx, name, what=" or ".join(self._kinds_meant))
        expected = self._change.expected_revision
        if expected is not None and last and all(found.revision != expected for found in last):
            raise Stale(f"{name} is now at revision {last[0].revision}, not {expected}; nothing was changed")

    def _retire(self, name: str) -> None:
        self._check_name(name)
        live = [kind for kind in self._kinds_meant if self._drafted(kind, name)]
        if not live and not self._change.files:
            if self._change.expected_revision is not None:
                raise Stale(f"{name} is already retired; nothing was changed")
            self.notes.append(f"{name} is already retired")
        if "agent" in live and self._change.with_coalitions:
            self._set(("agent", name), None)
        elif live:
            self._set((history.only_kind(name, live), name), None)

    def _note_namesakes(self) -> None:
        """A run is started by name alone, and a shared name means the agent even when it has retired."""
        for kind, name in [key for key, binding in self.bound.items() if binding is None]:
            if kind == "coalition" and self._drafted("agent", name):
                self.notes.append(f"the agent {name} stays live")
            elif kind == "agent" and self._before.get("coalition", name) and self._drafted("coalition", name):
                self.notes.append(f"the coalition {name} stays live, but takes no runs until it has a name of its own")

    def _roll_back(self, name: str, revision: str) -> None:
        self._check_name(name)
        kind: RevisedKind = self._change.kind or history.kind_with_revisions(self._tx, name, [revision])
        binding = self._revision(kind, name, revision)
        if binding is None:
            raise history.unknown_revision(self._tx, kind, name, revision)
        if binding.until is None:
            self.notes.append(f"the {kind} {binding.identity} is already the live revision")
            return
        self._set((kind, name), self._with_distinct_file_names(binding))
        then = Snapshot(self._tx, binding.until - 1)
        for fact in facts_named_by(binding):
            if self._drafted("fact", fact) is None:
                self._set(("fact", fact), then.get("fact", fact))

    def _with_distinct_file_names(self, old: Binding) -> Binding:
        """A rule's line is shown from its file's text, so two live versions of one file need two names."""
        with_rules: tuple[Kind, ...] = ("scope", *REVISED_KINDS)
        live = (one for kind in with_rules for one in self._before.all(kind))
        others = (one for one in live if (one.kind, one.name) != (old.kind, old.name))
        edited = {path for one in others for path, digest in one.files.items() if old.files.get(path, digest) != digest}
        label = generation_label((old.until or 1) - 1)
        return bindings.with_files_renamed(old, {path: f"{path}@{label}" for path in edited})

    def _keep_facts_in_use(self) -> None:
        """The files cannot see an agent that was installed from Python, so they cannot take its facts away."""
        dropped = {name for (kind, name), binding in self.bound.items() if kind == "fact" and binding is None}
        if dropped:
            after = self._before.overlaid(self.bound)
            others = (one for kind in PLAN_TYPES for one in after.all(kind) if one.origin == "python")
            for fact in dropped.intersection(name for one in others for name in facts_named_by(one)):
                del self.bound["fact", fact]

    def _check_members(self) -> None:
        after = self._before.overlaid(self.bound)
        teams = {binding.name: binding for binding in self._new("coalition")}
        for (kind, name), binding in self.bound.items():
            if kind == "agent" and binding is None:
                teams |= {team.name: team for team in after.coalitions_of(name)}
        for name, team in sorted(teams.items()):
            absent = ", ".join(agent for agent in team.plan.agents if self._drafted("agent", agent) is None)
            if absent and ("coalition", name) in self.bound:
                message = f"the coalition {team.identity} needs {absent}, which is retired"
                self._refuse("member_retired", message, team, "give that agent a new revision, or roll it back")
            elif absent and self._change.with_coalitions:
                self._set(("coalition", name), None)
            elif absent:
                message = f"the live coalition {team.identity} needs {absent}"
                hint = "retire the coalition first, or both at once with --with-coalitions"
                self._refuse("needed_by_coalition", message, team, hint)

    def _check_owners(self) -> None:
        claims = defaultdict(list)
        for binding in self._new("agent"):
            claims[binding.plan.scope].append(binding)
        for path, claimants in claims.items():
            staying = binding_rows.owners(self._tx, path, self._before.generation)
            owner, *others = [n for n in staying if ("agent", n) not in self.bound] + [one.name for one in claimants]
            for second in (one for one in claimants if one.name in others):
                message = f"the scope {path} belongs to the agent {owner}, so {second.name} cannot have it too"
                self._refuse("second_owner", message, second, f"give it a scope of its own, such as one below {path}")

    def _check_facts(self) -> None:
        for binding in (one for kind in PLAN_TYPES for one in self._new(kind) if one.origin == "python"):
            if unknown := sorted(fact for fact in facts_named_by(binding) if self._drafted("fact", fact) is None):
                message = f"the {binding.kind} {binding.name} reads facts that are not declared: {', '.join(unknown)}"
                self._refuse("unknown_fact", message, binding, "publish them first")

    def _check_delegation(self) -> None:
        """A callee may be retired, rolled back or replaced from Python, where the files' own check does not see it."""
        found = delegation_problems(self.after.program())
        # A place in a file that is not being published could not be shown.
        self.problems += found if self._change.files else (replace(each, span=None) for each in found)

    def _new(self, kind: Kind) -> Iterable[Binding]:
        return [binding for binding in self.bound.values() if binding and binding.kind == kind]
