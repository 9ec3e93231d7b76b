"""What a notice says. It is worded when it is sent, from the run and the step that it names."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cc2.compiler.escapes import spelt_out
from cc2.compiler.semantics import show_concrete_call

from ..calls import StepRecord
from ..runs import reads
from ..store import Transaction
from ..store.repositories import runs
from ..store.repositories.notices import NoticeRow
from ..wording import until

# Chat services refuse a long message, and the page has all of it.
_LONGEST_CALL = 500


@dataclass(frozen=True, slots=True)
class NoticeMessage:
    """A notice as text for a person, and as `data` for a program. `call` is a code span, if arguments are sent."""

    notice: NoticeRow
    title: str
    call: str | None
    lines: list[str]
    link: str
    data: dict[str, Any]

    def cloud_event(self) -> dict[str, Any]:
        return {
            "specversion": "1.0",
            "id": self.notice.id,
            "source": "urn:cc2",
            "type": f"cc2.{self.notice.kind}",
            "subject": self.notice.step or self.notice.run,
            "time": _iso(self.notice.time),
            "datacontenttype": "application/json",
            "data": {"sentence": self.title, **self.data, "link": self.link},
        }


def message_for(tx: Transaction, notice: NoticeRow, dashboard: str, *, with_arguments: bool) -> NoticeMessage:
    """Raises `NotFound` if the run or the step has been deleted.

    No sentence or error of theirs is quoted, as either may hold an argument's value.
    """
    run = runs.get(tx, notice.run)
    data: dict[str, Any] = {"agent": run.agent, "revision": run.revision, "run": run.id}
    lines: list[str] = []
    call = None
    if notice.step is None:
        title, link = f"A run of {run.agent} was lost", f"{dashboard}/runs/{run.id}"
        data["state"] = run.state
    else:
        step = reads.step(tx, notice.step)
        title, link = _title(notice, step), f"{dashboard}/inbox/{step.id}"
        data |= {"call": step.id, "actor": step.actor, "tool": step.tool or None, "state": step.state}
        if notice.kind == "call.waiting":
            needs = step.wait.remaining if step.state == "waiting" else None
            data |= {"rule": step.rule, "needs": needs, "expires_at": step.expires_at and _iso(step.expires_at)}
            data["edited"] = any(each.edited for each in step.wait.given)
            lines += [f"Rule: {step.rule}"] if step.rule else []
            lines += ["Its arguments have been edited, which voids earlier approvals."] if data["edited"] else []
            lines += [f"It needs {needs}{until(step.expires_at)}."] if needs else []
        if not step.open:
            lines.append(f"It has since been dealt with, and is {step.state.replace('_', ' ')}.")
        if with_arguments and step.tool:
            data["arguments"], call = step.arguments, show_concrete_call(step.tool, step.arguments)
            call = _code_span(call if len(call) <= _LONGEST_CALL else f"{call[:_LONGEST_CALL]}…")
    return NoticeMessage(notice, spelt_out(title), call, [*map(spelt_out, lines)], link, data)


def _code_span(text: str) -> str:
    """For what a model wrote. Some chat services find links and mentions even in what is sent as plain text."""
    return "`" + spelt_out(text).replace("`", "\\u0060") + "`"


def _title(notice: NoticeRow, step: StepRecord) -> str:
    tool = step.tool if re.fullmatch(r"[\w.&-]*", step.tool) else _code_span(step.tool)
    if notice.kind == "call.unknown":
        return f"The outcome of {step.actor}'s call of {tool} is unknown"
    return f"{step.actor}'s call of {tool} waits for a person" if step.tool else f"{step.actor} asks a person"


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
