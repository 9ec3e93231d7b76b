"""Lowers tool calls, and pipelines of them joined by `&` and `|>`."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cc2.compiler.limits import MAX_PIPELINE_STEPS
from cc2.compiler.model import EMIT_EVENT, Call, Pipeline
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import show_call
from cc2.compiler.source import Span
from cc2.compiler.syntax import OUTSIDE_SUBSET, Node, tree

from .. import reading, types
from ..checker import Checker
from ..names import Toolbox
from ..outline import name_of
from ..placement import TypeContext
from ..types import TypeCheck

Stages = tuple[tuple[Call, ...], ...]


class NamedPipeline(NamedTuple):
    """The expansion of a `pipeline` declaration. Calls compare without their places, so `spans` holds those too."""

    stages: Stages
    terms: int
    spans: tuple[Span | None, ...]


class PipelineLowering:
    """Lowers the calls of one behavior, or with `anyone`, those that any agent of the program may hold."""

    def __init__(self, checker: Checker, toolbox: Toolbox | None, *, anyone: bool = False) -> None:
        self._checker, self._toolbox, self._anyone = checker, toolbox, anyone
        self.context = TypeContext(where="a step", toolbox=toolbox, covered=None, other_threads=False)

    def step(self, node: Node) -> Call | Pipeline:
        pipeline = self.pipeline(node)
        node = tree.ungrouped(node)
        if isinstance(node, tree.CallNode) and pipeline.stages and not self._pipeline_name(node):
            return pipeline.stages[0][0]
        return pipeline

    def pipeline(self, node: Node) -> Pipeline:
        stages = self._stages(node)
        if sum(map(len, stages)) > MAX_PIPELINE_STEPS:
            message = f"this pipeline has more than {MAX_PIPELINE_STEPS:,} steps, which is the limit"
            self._checker.error("limit", message, node, "split the work into several")
            stages = ()
        return Pipeline(stages=stages, span=self._checker.span(node))

    def _stages(self, node: Node) -> Stages:
        node = tree.ungrouped(node)
        if isinstance(node, tree.OperatorNode) and node.operator == "|>":
            return tuple(stage for operand in node.operands for stage in self._stages(operand))
        if isinstance(node, tree.OperatorNode) and node.operator == "&":
            calls = {show_call(call): call for operand in node.operands for call in self._set(operand)}
            return (tuple(sorted(calls.values(), key=lambda call: (call.tool, show_call(call)))),) if calls else ()
        if isinstance(node, tree.NameNode) and node.name in ("id", "none"):
            return ()
        if isinstance(node, tree.CallNode) and node.block is None:
            if name := self._pipeline_name(node):
                return self._named(name, node)
            call = self._call(node)
            return ((call,),) if call else ()
        hint = "write a call such as `build()`, or join calls with `&` and `|>`"
        if isinstance(node, tree.NameNode | tree.AtomNode | tree.CaptureNode):
            hint = f"write `{show_call(Call(tool=node.name))}`"
        self._checker.error("bad_step", "this is not a step", node, hint)
        return ()

    def _set(self, operand: Node) -> tuple[Call, ...]:
        stages = self._stages(operand)
        if len(stages) > 1:
            hint = "write the stages in turn, as in `a() & c() |> b()`"
            self._checker.error("bad_step", "`&` joins capabilities, but this is a pipeline of stages", operand, hint)
        return stages[0] if stages else ()

    def _pipeline_name(self, node: tree.CallNode) -> str | None:
        name = name_of(node.arguments[0]) if node.name == "call" and node.arguments else node.name
        return name if name and self._checker.lookup("pipeline", name) else None

    def _named(self, name: str, node: tree.CallNode) -> Stages:
        self._checker.find(name, node.head, "pipeline")
        if node.options or len(node.arguments) > (node.name == "call"):
            hint = f"write `{name}()`, and give the arguments to its steps"
            self._checker.error("bad_step", f"the pipeline `{name}` takes no arguments", node, hint)
        named = self._checker.lookup("pipeline", name)
        if not isinstance(named, NamedPipeline) or not self._checker.expand(named.terms, node):
            return ()
        if self._toolbox is not None:
            for call in calls_in(named.stages):
                if self._is_known(call.tool, node):
                    for key, argument in call.arguments.items():
                        wanted = self._wanted(call.tool, key, node)
                        TypeCheck(self._checker, {}).expect(argument, node, self.context, *wanted)
        return named.stages

    def _call(self, node: tree.CallNode) -> Call | None:
        tool, place = called_tool(self._checker, node)
        if tool is None or not self._is_known(tool, place):
            return None
        keys = {name_of(pair.key): pair.key for pair in node.options}
        arguments = {
            key: types.value(self._checker, written, self.context, *self._wanted(tool, key, keys[key]))
            for key, written in sorted(reading.entries(self._checker, node.options).items())
        }
        return Call(tool=tool, arguments=arguments, span=self._checker.span(node))

    def _is_known(self, tool: str, place: Node) -> bool:
        checker = self._checker
        if tool == EMIT_EVENT:
            checker.error(
                "bad_step", "an event is a step of its own", place, "write `emit_event :name` in a `sequence`"
            )
            return False
        if tool in ("id", "none") and not checker.lookup("capability", tool) and not checker.lookup("viewed", tool):
            checker.error("bad_step", f"`{tool}` is not a call", place, f"write `{tool}`, without brackets")
            return False
        if self._toolbox is None:
            return bool(checker.lookup("viewed", tool) or checker.resolve(tool, place, "capability", "pipeline"))
        if self._anyone and tool not in self._toolbox:
            return bool(checker.resolve(tool, place, "capability", "pipeline"))
        return checker.resolve_tool(tool, place, self._toolbox)

    def _wanted(self, tool: str, key: str, place: Node) -> list[str]:
        """The types that the tool's holders declare for an argument; none when any will do."""
        declared = [signature.arguments for signature in (self._toolbox or {}).get(tool, ())]
        if not declared or None in declared:
            return []
        known: Mapping[str, str] = {name: kind for arguments in declared for name, kind in (arguments or {}).items()}
        if key not in known:
            remedy = f"add it to the `args:` of `{tool}`"
            hint = (
                f"did you mean `{near}:`? If not, {remedy}" if (near := self._checker.nearest(key, known)) else remedy
            )
            self._checker.error("unknown_argument", f"`{tool}` has no argument `{key}`", place, hint)
        written = {(arguments or {}).get(key, "") for arguments in declared}
        # A secret may be of any type.
        return [] if "secret" in written else sorted(filter(None, map(types.declared_type, written)))


def called_tool(checker: Checker, node: tree.CallNode) -> tuple[str | None, Node]:
    """The tool of `tool(key: value)` or `call(:tool, key: value)`, and where it is named."""
    indirect = node.name == "call" and bool(node.arguments)
    if node.name in OUTSIDE_SUBSET and node.arguments:
        reading.outside_subset(checker, node.head)
        return None, node
    for extra in node.arguments[indirect:][:1]:
        checker.error("bad_step", "a tool's arguments have names", extra, "write `name: value`")
    return (reading.name(checker, node.arguments[0]), node.arguments[0]) if indirect else (node.name, node.head)


def named_pipeline(checker: Checker, node: Node) -> NamedPipeline:
    stages = PipelineLowering(checker, None).pipeline(node).stages
    calls = list(calls_in(stages))
    terms = len(calls) + sum(1 for call in calls for value in call.arguments.values() for _ in ex.walk(value))
    return NamedPipeline(stages, terms, tuple(call.span for call in calls))


def calls_in(stages: Stages) -> Iterator[Call]:
    return (call for stage in stages for call in stage)
