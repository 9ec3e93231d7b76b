"""The notices that a step or a run gives rise to. The same state always gives the same id."""

from cc2.runtime.calls import StepRecord, step_id
from cc2.runtime.store.repositories.notices import NoticeRow


def notice_of(step: StepRecord) -> NoticeRow:
    """For a step that has come to wait for a person, or to have an unknown outcome."""
    version = step.wait.version if step.state == "waiting" else step.version
    return NoticeRow(_id(step.id, version), step.updated_at, f"call.{step.state}", step.run, step.id)


def notice_of_loss(run_id: str, epoch: int, time: float) -> NoticeRow:
    """`epoch` is the run's once it is lost."""
    return NoticeRow(_id(run_id, epoch), time, "run.lost", run_id, None)


def _id(subject: str, version: int) -> str:
    return "notice_" + step_id(subject, version).removeprefix("call_")
