"""What an erasure did, or would do. A report names runs and calls, and holds nothing that was erased."""

from dataclasses import dataclass, field

from cc2.errors import StoreError
from cc2.runtime.wording import counted

LISTED = 20


@dataclass(frozen=True, slots=True)
class SparedRun:
    """A run that keeps its thread from being erased. `why` also says how to end it."""

    run: str
    why: str


@dataclass(slots=True, kw_only=True)
class ErasureReport:
    """The counts of what an erasure removed, or with `dry_run` would remove.

    `shared_threads` had runs of other users too. `quoting_certificates` are other threads', and lose their evidence.
    `recent_threads` began before a prune's age and were used since. `resumed_threads` were left by an erasure that
    was cut short. `certificate` is the first that this one issued. While `in_files`, the files may hold erased bytes.
    """

    dry_run: bool
    threads: int = 0
    runs: int = 0
    certificates: int = 0
    shared_threads: int = 0
    quoting_certificates: int = 0
    recent_threads: int = 0
    resumed_threads: int = 0
    spared: list[SparedRun] = field(default_factory=list)
    similar_threads: list[str] = field(default_factory=list)
    certificate: str | None = None
    in_files: bool = False

    def lines(self) -> list[str]:
        """The report as the command prints it."""
        listed = [f"  {each.run} {each.why}" for each in self.spared[:LISTED]]
        more = [f"  and {len(self.spared) - LISTED:,} more, which --json lists"] if len(self.spared) > LISTED else []
        return [*self.sentences(), *listed, *more]

    def sentences(self) -> list[str]:
        """The first is the result, and the last counts the runs that are spared."""
        erased, spared = ("Would erase", "Would spare") if self.dry_run else ("Erased", "Spared")
        held = f"{counted(self.runs, 'run')} and {counted(self.certificates, 'certificate')}"
        lines = [f"{erased} {counted(self.threads, 'thread')}, with the data of {held}."]
        if not self.threads:
            lines = ["Nothing can be erased yet." if self.spared else "There is nothing to erase."]
        if self.resumed_threads:
            resumed = f"an earlier erasure of {counted(self.resumed_threads, 'thread')}"
            lines = [*lines[: self.threads], f"{'Would finish' if self.dry_run else 'Finished'} {resumed}."]
        if self.shared_threads:
            lines.append(f"That includes the runs of other users on {counted(self.shared_threads, 'shared thread')}.")
        if self.quoting_certificates:
            quoting = counted(self.quoting_certificates, "certificate")
            lines.append(f"{erased} the evidence of {quoting} of other threads, whose rules had read that data.")
        if self.recent_threads:
            lines.append(f"{spared} {counted(self.recent_threads, 'older thread')} that had more recent use.")
        if self.similar_threads:
            lines.append(f"A key's threads have its id in front. Did you mean {' or '.join(self.similar_threads)}?")
        if self.in_files:
            lines.append("The database's files may hold erased bytes until an erase or a prune rewrites them.")
        if self.spared:
            lines.append(f"{spared} {counted(len(self.spared), 'live run')}, and all else on the same threads.")
        return lines


class ErasureIncomplete(StoreError):
    """The rows were erased, but the database's files may still hold their bytes. `report` says what was done."""

    def __init__(self, cause: str, report: ErasureReport) -> None:
        super().__init__(f"the data is erased from the tables, but may still be in the database's files: {cause}")
        self.report = report
