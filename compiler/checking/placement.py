"""What an expression may refer to at the place where it stands."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ..model import expressions as ex
from ..semantics import (
    AT_START,
    direct_reads,
    is_data,
    show,
)
from ..syntax import Node
from .checker import Checker
from .constants import brief
from .names import Toolbox

_CONSTANTS = (ex.Truth, ex.Number, ex.Text, ex.Nil, ex.ListOf, ex.MapOf, ex.Secret)


@dataclass(frozen=True, slots=True, kw_only=True)
class TypeContext:
    """What an expression may refer to at the place where it stands. `where` names that place in messages.

    `covered` are the tools whose arguments `args` may be, or None where no call is being judged. With no `toolbox`,
    as in a rule, tools are checked later, where the expression is used. `later` holds inside a temporal operator.
    """

    where: str
    toolbox: Toolbox | None = None
    covered: Iterable[str] | None = ()
    facts: bool = True
    data: bool = True
    knowledge: bool = True
    time: bool = False
    later: bool = False
    secrets: bool = False
    other_threads: bool = True
    # The types of the variables in scope, innermost first. A rule's parameters come after them.
    variables: tuple[str | None, ...] = ()
    # Whether a value that is absent will do here, as under `default`.
    nullable: bool = False
    # False in a branch of an `if` whose condition is constant, as a rule's arguments may make it.
    surely_read: bool = True
    # The selection of each variable that stands for a call, by the number of variables outside it.
    calls: Mapping[int, ex.Selected] = field(default_factory=dict)

    def over(self, selection: ex.Selected) -> "TypeContext":
        """The context in which the next variable to be bound is a call of the selection."""
        return replace(self, calls={**self.calls, len(self.variables): selection})


def may_stand(checker: Checker, node: ex.Expression, place: Node, context: TypeContext) -> bool:
    """Whether the node itself, its operands aside, may stand at the place. If not, that is reported."""
    where = f"in {context.where}"
    if isinstance(node, ex.Secret) and not context.secrets:
        fault, hint = "is a secret", 'give it to a plugin, as in `plugin :type, api_key: secret("NAME")`'
    elif isinstance(node, _CONSTANTS) or is_parameter(node, context):
        return True
    elif not context.facts:
        fault, hint = "is not a plain value", "write a string, number, boolean, atom, list or map"
    elif isinstance(node, ex.Measure):
        fault, hint = "only ranks options", f"write `prefer {show(node)}`"
    elif not context.time and isinstance(node, ex.Temporal):
        fault, hint = "speaks of time", "use it in a `shield` or a `floor`, outside any comparison or `knows`"
        where = "here"
    elif context.later and isinstance(node, ex.TemporalUntil) and node.left is AT_START:
        fault, where = "speaks of the start", "inside another temporal operator"
        hint = "move it outside, as in `implies(at_start(a()), always(b()))`"
    elif not context.data and any(map(is_data, direct_reads(node))):
        fault, hint = "reads a run's data", "speak of facts here; conditions on data go in a `govern` block"
    elif not context.other_threads and isinstance(node, ex.Selected) and node.across:
        fault, hint = "reads other threads", "leave `across:` out: only a condition may read another thread"
    elif not context.knowledge and isinstance(node, ex.Knows):
        fault, hint = "asks what one actor knows", "use `common_knowledge [:fact]`, or a capability's `requires:`"
    elif isinstance(node, ex.Field) and node.root == "args" and context.covered is None:
        fault, hint = "reads the call that is being judged", "write `input.x`, `result.x` or `last(:tool).args.x`"
    else:
        return True
    checker.error("not_allowed_here", f"`{brief(node)}` {fault}, so it cannot stand {where}", place, hint)
    return False


def is_parameter(node: ex.Expression, context: TypeContext) -> bool:
    """Whether it is a rule's parameter, which is checked where the rule is used."""
    return isinstance(node, ex.Field) and node.root == "it" and node.binder >= len(context.variables)
