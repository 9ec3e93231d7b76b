"""The keywords of the language: where each may appear, and which arguments and options it takes."""

from typing import Literal, NamedTuple


class KeywordForm(NamedTuple):
    """The shape of a statement. `options` is None when any key will do."""

    example: str
    arguments: tuple[int, ...] = (1,)
    options: tuple[str, ...] | None = ()
    block: Literal["no", "optional", "required"] = "no"


MODES = ("enforce", "observe")
OUTCOMES = ("allow", "deny", "escalate", "never", "admissible", "inadmissible")
FACT_LISTS = ("sets", "clears", "may_set", "may_clear")
APPROVAL_OPTIONS = {
    "by": "names the group that must approve, less the run's own user. `:requester` is that user alone",
    "approvals": "is how many different people must approve. One denial ends it, and an edit starts the count again",
    "expires": "is how long the call may wait. It is then denied, and an approval that has not been used is void",
}
_QUANTITIES = ("times", "cost", "confidence", "latency", "min_confidence")
_HAND_OFFS = ("accepts_from", "feeds_into", "phase")
_IN_GAMES = ("reveals", "fair", "tries")
_CAPABILITY = ("requires", *FACT_LISTS, *_QUANTITIES, *_HAND_OFFS, "args", "repeatable", *_IN_GAMES, "delegates_to")

FORMS = {
    "fact": KeywordForm("fact :name, initially: true", options=("initially", "known_to")),
    "rule": KeywordForm("rule :name, condition", (2,)),
    "pipeline": KeywordForm("pipeline :name, a() |> b()", (2,)),
    "scope": KeywordForm('scope "/path" do … end', block="optional"),
    "agent": KeywordForm("agent :name do … end", options=("revision", "runtime", "profile", "scope"), block="optional"),
    "defmodule": KeywordForm("defmodule Name do … end", block="required"),
    "environment": KeywordForm("environment :name do … end", block="optional"),
    "coalition": KeywordForm(
        "coalition :name, agents: [:a] do … end", (1,), ("agents", "against", "revision", "runtime"), "required"
    ),
    "test": KeywordForm('test "title" do … end', block="required"),
    "use": KeywordForm("use BoxAndBox.Agent, name: :name", options=("name",)),
    "view": KeywordForm("view capabilities: [:model], tools: [:lookup]", (0,), ("capabilities", "tools")),
    "requires": KeywordForm('requires model: ">=1,<2"', (0,), None),
    "optional": KeywordForm('optional telemetry: ">=1"', (0,), None),
    "provider": KeywordForm("provider model: :plugin_name", (0,), None),
    "plugin": KeywordForm("plugin :type, as: :name, key: value", options=None),
    "metadata": KeywordForm('metadata team: "care"', (0,), None),
    "capability": KeywordForm("capability :name, sets: [:fact]", options=_CAPABILITY),
    "govern": KeywordForm("govern do … end", (0,), ("mode",), "required"),
    "hard": KeywordForm("hard condition, on: [:tool]", options=("on", "message")),
    "shield": KeywordForm("shield never(condition)", options=("on", "message")),
    "floor": KeywordForm("floor entrench(condition)", options=("on", "message")),
    "escalate": KeywordForm("escalate when: condition", (0,), ("when", "on", "message", *APPROVAL_OPTIONS)),
    "prefer": KeywordForm("prefer low_cost(), weight: 2", options=("weight", "on")),
    "soft": KeywordForm("soft condition, weight: 2", options=("weight", "on")),
    "budget": KeywordForm("budget cost: 20, calls: 30", (0,), ("cost", "calls", "on")),
    "behavior": KeywordForm(
        "behavior :name, triggers_on: [:event] do … end", options=("triggers_on",), block="required"
    ),
    "sequence": KeywordForm("sequence do … end", (0,), block="required"),
    "choose": KeywordForm("choose do a(); b() end", (0,), block="required"),
    "deliberate": KeywordForm("deliberate when: condition", (0,), ("when",)),
    "emit_event": KeywordForm("emit_event :name, key: value", options=None),
    "ensure": KeywordForm("ensure condition"),
    "broadcast": KeywordForm("broadcast [:fact]"),
    "common_knowledge": KeywordForm("common_knowledge [:fact]"),
    "owns": KeywordForm("owns :agent, &task/1", (2,), ("priority",)),
    "compose": KeywordForm("compose a() |> b()"),
    "given": KeywordForm("given fact_name: true", (0,), None),
    "at": KeywordForm('at "2026-01-05T09:00:00Z"'),
    "wait": KeywordForm("wait minutes(5)"),
    "thread": KeywordForm('thread "name", user: "ada", tenant: "acme"', options=("user", "tenant")),
    "say": KeywordForm('say "what the user wrote"'),
    "expect": KeywordForm(
        "expect :allow, :agent, tool(key: value)` or `expect :never, :agent, condition` or "
        "`expect :admissible, :coalition",
        (2, 3),
        ("returns", "reports", "for"),
    ),
}

_COMPOSITION = ("view", "requires", "optional", "provider", "plugin", "capability", "govern")

# The keywords that may stand directly in each block; "file" is the top level.
CONTENTS = {
    "file": ("fact", "rule", "pipeline", "scope", "agent", "defmodule", "environment", "coalition", "test"),
    "scope": _COMPOSITION,
    "agent": (*_COMPOSITION, "metadata", "behavior"),
    "defmodule": ("use", "agent", "behavior"),
    "environment": ("capability",),
    "govern": ("hard", "shield", "floor", "escalate", "prefer", "soft", "budget"),
    "behavior": ("govern", "sequence"),
    "sequence": ("choose", "deliberate", "emit_event"),
    "coalition": ("ensure", "broadcast", "common_knowledge", "owns", "shield", "floor", "compose", "budget"),
    "test": ("given", "at", "wait", "thread", "say", "expect"),
}


def belongs(keyword: str | None, block: str) -> bool:
    """Whether a statement may stand directly in a block. A step may be named after any tool."""
    return block in ("sequence", "choose") or keyword in CONTENTS.get(block, ())
