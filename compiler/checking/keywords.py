"""The keywords of the language: where each may appear, and which arguments and options it takes."""

from typing import Literal, NamedTuple


class KeywordForm(NamedTuple):
    """The shape of a statement, and what it is for. `options` is None when any key will do."""

    example: str
    doc: str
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
    "fact": KeywordForm(
        "fact :name, initially: true", "A boolean that tools set and rules read.", options=("initially", "known_to")
    ),
    "rule": KeywordForm("rule :name, condition", "Names a condition or another value. It may take parameters.", (2,)),
    "pipeline": KeywordForm("pipeline :name, a() |> b()", "Names a chain of calls.", (2,)),
    "scope": KeywordForm(
        'scope "/path" do … end',
        "Gives plugins, capabilities and rules to every agent at or below the path.",
        block="optional",
    ),
    "agent": KeywordForm(
        "agent :name do … end",
        "What an agent is made of, and what it may do.",
        options=("revision", "runtime", "profile", "scope"),
        block="optional",
    ),
    "defmodule": KeywordForm("defmodule Name do … end", "One agent, with its behaviors beside it.", block="required"),
    "environment": KeywordForm(
        "environment :name do … end", "The world's moves, which oppose a coalition.", block="optional"
    ),
    "coalition": KeywordForm(
        "coalition :name, agents: [:a] do … end",
        "A team of agents, with a goal that the compiler proves it can reach.",
        (1,),
        ("agents", "against", "revision", "runtime"),
        "required",
    ),
    "test": KeywordForm(
        'test "title" do … end', "Calls and claims for `cc2 test` to judge, with no tool run.", block="required"
    ),
    "use": KeywordForm("use BoxAndBox.Agent, name: :name", "Is accepted, and changes nothing.", options=("name",)),
    "view": KeywordForm(
        "view capabilities: [:model], tools: [:lookup]",
        "Narrows what is visible here and below.",
        (0,),
        ("capabilities", "tools"),
    ),
    "requires": KeywordForm('requires model: ">=1,<2"', "A capability that a plugin must provide.", (0,), None),
    "optional": KeywordForm('optional telemetry: ">=1"', "A capability that a plugin may provide.", (0,), None),
    "provider": KeywordForm(
        "provider model: :plugin_name", "Chooses among the plugins that provide a capability.", (0,), None
    ),
    "plugin": KeywordForm("plugin :type, as: :name, key: value", "Mounts a plugin with its config.", options=None),
    "metadata": KeywordForm('metadata team: "care"', "Labels the agent.", (0,), None),
    "capability": KeywordForm(
        "capability :name, sets: [:fact]",
        "A tool that may be called, with its arguments, its guard and its effects.",
        options=_CAPABILITY,
    ),
    "govern": KeywordForm(
        "govern do … end",
        "Clauses that every call must pass. With `mode: :observe` they stop nothing.",
        (0,),
        ("mode",),
        "required",
    ),
    "hard": KeywordForm(
        "hard condition, on: [:tool]",
        "Denies the call unless the condition holds. No approval overrides it.",
        options=("on", "message"),
    ),
    "shield": KeywordForm(
        "shield never(condition)",
        "Denies a call if any of its declared outcomes would violate the condition.",
        options=("on", "message"),
    ),
    "floor": KeywordForm(
        "floor entrench(condition)", "A shield that no later revision may weaken.", options=("on", "message")
    ),
    "escalate": KeywordForm(
        "escalate when: condition",
        "Makes the call wait for a person.",
        (0,),
        ("when", "on", "message", *APPROVAL_OPTIONS),
    ),
    "prefer": KeywordForm("prefer low_cost(), weight: 2", "Ranks the options of a `choose`.", options=("weight", "on")),
    "soft": KeywordForm(
        "soft condition, weight: 2", "Ranks the options of a `choose`, as `prefer` does.", options=("weight", "on")
    ),
    "budget": KeywordForm(
        "budget cost: 20, calls: 30",
        "Limits what the calls cost together, and how many there are.",
        (0,),
        ("cost", "calls", "on"),
    ),
    "behavior": KeywordForm(
        "behavior :name, triggers_on: [:event] do … end",
        "Steps that cc2 runs itself when an event comes.",
        options=("triggers_on",),
        block="required",
    ),
    "sequence": KeywordForm("sequence do … end", "The steps of a behavior, in order.", (0,), block="required"),
    "choose": KeywordForm(
        "choose do a(); b() end", "Takes the best option that the rules allow.", (0,), block="required"
    ),
    "deliberate": KeywordForm(
        "deliberate when: condition", "Waits for a person if the condition holds.", (0,), ("when",)
    ),
    "emit_event": KeywordForm(
        "emit_event :name, key: value", "Records an event, and returns it with the result.", options=None
    ),
    "ensure": KeywordForm(
        "ensure condition", "The goal, which the members must be able to reach whatever opposes them."
    ),
    "broadcast": KeywordForm("broadcast [:fact]", "Tells the members these facts."),
    "common_knowledge": KeywordForm(
        "common_knowledge [:fact]", "What must be true at the start, and known to every member."
    ),
    "owns": KeywordForm("owns :agent, &task/1", "Gives a member its tasks.", (2,), ("priority",)),
    "compose": KeywordForm(
        "compose a() |> b()", "The order of the steps. Without it, runs follow the strategy that the proof found."
    ),
    "given": KeywordForm("given fact_name: true", "Sets facts.", (0,), None),
    "at": KeywordForm('at "2026-01-05T09:00:00Z"', "Sets the clock."),
    "wait": KeywordForm("wait minutes(5)", "Moves the clock on."),
    "thread": KeywordForm(
        'thread "name", user: "ada", tenant: "acme"', "Puts the later lines on that thread.", options=("user", "tenant")
    ),
    "say": KeywordForm('say "what the user wrote"', "Adds to `said()`."),
    "expect": KeywordForm(
        "expect :allow, :agent, tool(key: value)` or `expect :never, :agent, condition` or "
        "`expect :admissible, :coalition",
        "States a call's verdict, that no such call is ever allowed, or a coalition's verdict.",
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
