"""The built-ins that exist only over a selection of calls. `semantics.selections` evaluates them."""

from typing import Literal

from ...model import expressions as ex
from ..values import ValueType
from .record import Builtin, Parameter

# Each option of a selection, and what it keeps.
SELECTION_OPTIONS = {
    "where": "the calls for which the condition holds; `it` is the call",
    "within": "the calls that began no more than so many seconds ago",
    "across": "with `:threads`, also the calls that the agents of this clause made on other threads",
}


def _selecting(name: Literal["history", "first", "called"], result: ValueType, doc: str, example: str) -> Builtin:
    return Builtin(
        name=name,
        parameters=(Parameter("tools", "tool"),),
        result=result,
        doc=doc,
        example=example,
        build=lambda tool: ex.Selected(name, (tool,)),
    )


SELECTING = (
    _selecting(
        "history",
        "list",
        "The selected calls that returned, oldest first.",
        "history(:tool, where: it.args.id == args.id)",
    ),
    _selecting(
        "first",
        "map",
        "The first selected call that returned. It is unknown if there is none.",
        "first(:tool, where: it.args.id == args.id).result.name",
    ),
    _selecting(
        "called",
        "boolean",
        "Whether a selected call returned. If none did, it is unknown while one is running, failed or has no outcome.",
        "called(:tool, where: it.args.id == args.id, within: hours(1))",
    ),
)
