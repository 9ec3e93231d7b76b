"""What the store records of how far a thread has come in its agents' own checkpointers.

It is a `CheckpointLog`, whose sections and entries are a stored format:

- The section `announced` has one entry, `count`: how many writes have been announced.
- The section `heads:NAMESPACE` has an entry for each runtime, with the `Head` that it last stored there.
- The section `tasks:CHECKPOINT` has the tasks whose results were `begun`, and those `stored`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from cc2.runtime.runs import CheckpointLog

from .namespaces import is_of_one_task

_ANNOUNCED, _HEADS, _TASKS = "announced", "heads:", "tasks:"


class Head(NamedTuple):
    """A graph's latest checkpoint. For a subgraph, `root` is the outermost graph's checkpoint at the time."""

    id: str
    position: int
    root: str


class Positions:
    """The record as one runtime sees it. Other runtimes on the thread may share its checkpointer, or not."""

    def __init__(self, log: CheckpointLog, runtime: str) -> None:
        self.log, self._runtime = log, runtime

    @property
    def announced(self) -> int:
        return int(self.log.sections.get(_ANNOUNCED, {}).get("count", [b"0"])[0])

    def announce(self) -> int:
        """The position of a write that is about to be made."""
        with self.log.lock:
            self.log.update(_ANNOUNCED, {"count": [b"%d" % (self.announced + 1)]})
            return self.announced

    def head(self, namespace: str) -> Head | None:
        return self._heads(namespace).get(self._runtime)

    def candidates(self, namespace: str) -> list[Head]:
        """This runtime's head, after other runtimes' newer ones."""
        heads, own = self._heads(namespace).values(), self.head(namespace)
        newer = (head for head in heads if own is None or head.position >= own.position)
        return sorted(newer, key=lambda head: head.position, reverse=True)

    def subgraphs(self) -> list[str]:
        """The namespaces of the subgraphs in which this runtime has a head."""
        with self.log.lock:
            names = [name.removeprefix(_HEADS) for name in self.log.sections if name.startswith(_HEADS)]
        return [name for name in names if name and self.head(name)]

    def tasks(self, checkpoint: str) -> tuple[set[str], set[str]]:
        """The tasks whose results may be among the checkpoint's pending writes, and those whose results must be."""
        with self.log.lock:
            section = self.log.sections.get(_TASKS + checkpoint, {})
            begun, stored = ({task.decode() for task in section.get(name, ())} for name in ("begun", "stored"))
        return begun, stored

    def record(self, namespace: str, head: Head) -> None:
        with self.log.lock:
            superseded = self.head(namespace)
            self.log.update(_HEADS + namespace, {self._runtime: [str(part).encode() for part in head]})
            if superseded is not None and superseded.id != head.id:
                self.log.drop(_TASKS + superseded.id)
                for name in filter(is_of_one_task, () if namespace else self.subgraphs()):
                    if self._heads(name)[self._runtime].root == superseded.id:
                        self._forget(name)
            self.log.compact_if_large()

    @contextmanager
    def writing(self, checkpoint: str, finished_task: str | None) -> Iterator[None]:
        """Announces a task's writes, and records them if the block ends without an exception."""
        self.announce()
        self._add(checkpoint, "begun", finished_task)
        yield
        # Unless the checkpoint has been superseded meanwhile.
        if _TASKS + checkpoint in self.log.sections:
            self._add(checkpoint, "stored", finished_task)

    def forget(self) -> None:
        with self.log.lock:
            for namespace in ("", *self.subgraphs()):
                self._forget(namespace)

    def _forget(self, namespace: str) -> None:
        if (head := self.head(namespace)) is not None:
            self.log.drop(_TASKS + head.id)
            self.log.update(_HEADS + namespace, {self._runtime: None})
            if not self.log.sections[_HEADS + namespace]:
                self.log.drop(_HEADS + namespace)

    def _heads(self, namespace: str) -> dict[str, Head]:
        with self.log.lock:
            entries = self.log.sections.get(_HEADS + namespace, {}).items()
            return {name: Head(id.decode(), int(position), root.decode()) for name, (id, position, root) in entries}

    def _add(self, checkpoint: str, entry: str, task: str | None) -> None:
        if task is not None:
            with self.log.lock:
                tasks = self.log.sections.get(_TASKS + checkpoint, {}).get(entry, [])
                self.log.update(_TASKS + checkpoint, {entry: [*tasks, task.encode()]})
