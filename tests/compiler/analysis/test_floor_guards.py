"""What stands before a capability that moves a floor's fact is part of the floor's model."""

import pytest

from tests.compiler.analysis.revisions import changes

FACTS = "fact [:cleared, :on_duty, :idle]\n"
LOADER = """
agent :loader do
  capability :load
  govern do
    floor entrench(cleared()), on: :load
  end
end
"""


def port(options="", rules="", rest="", head=""):
    """The loader's floor rests on a fact that only customs sets."""
    clear = f"capability :clear, sets: :cleared{options and ', ' + options}"
    return f"{FACTS}{LOADER}agent :customs{head} do\n{clear}\ncapability :chat\ngovern do\n{rules}\nend\n{rest}\nend\n"


def behavior(*steps, name="inspect", rules=""):
    return f"behavior :{name} do\ngovern do\n{rules}\nend\nsequence do\n" + "\n".join(steps) + "\nend\nend\n"


PAUSED = behavior("deliberate when: input.weight > 10", "clear()")

TIGHT_AND_LOOSE = {
    "requires": (port("requires: on_duty()"), port()),
    "a wider requires": (port("requires: on_duty()"), port("requires: on_duty() or idle()")),
    "times": (port("times: 1"), port("times: 2")),
    "hard": (port(rules="hard args.kg < 5, on: :clear"), port(rules="hard args.kg < 6, on: :clear")),
    "hard on every tool": (port(rules='hard user == "chief"'), port(rules='hard user == "chief", on: :chat')),
    "hard to escalate": (port(rules="hard on_duty()"), port(rules="escalate when: not on_duty()")),
    "escalate": (port(rules="escalate when: true, on: :clear"), port(rules="escalate when: idle(), on: :clear")),
    "shield": (port(rules="shield implies(cleared(), on_duty())"), port()),
    "budget": (port(rules="budget calls: 1, on: :clear"), port(rules="budget calls: 2, on: :clear")),
    "cost": (port("cost: 5", "budget cost: 4"), port("cost: 4", "budget cost: 4")),
    "spending": (port("cost: 5", "hard spent() < 9"), port("cost: 4", "hard spent() < 9")),
    "view": (port(rest="view tools: [:chat]"), port(rest="view tools: [:chat, :clear]")),
    "pause": (port(rest=PAUSED), port(rest=behavior("clear()"))),
    "late pause": (port(rest=PAUSED), port(rest=behavior("clear()", "deliberate when: input.weight > 10"))),
    "second behavior": (port(rest=PAUSED), port(rest=PAUSED + behavior("clear()", name="wave"))),
    "behavior's rule": (port(rest=behavior("clear()", rules="hard on_duty()")), port(rest=behavior("clear()"))),
    "runtime": (port(rest=PAUSED), port(rest=PAUSED, head=', runtime: "chat"')),
    "coalition": (port(rest=PAUSED), port(rest=PAUSED) + "coalition :c, agents: [:customs] do\nensure cleared()\nend"),
    "scope's rule": (port() + 'scope "/agents" do\ngovern do\nhard on_duty(), on: :clear\nend\nend', port()),
}


@pytest.mark.parametrize(("tight", "loose"), TIGHT_AND_LOOSE.values(), ids=TIGHT_AND_LOOSE)
def test_loosening_a_setters_guard_is_a_model_change_and_tightening_it_is_not(tight, loose):
    (change,) = (each for each in changes(tight, loose) if not each.startswith("the cost of"))
    assert change.startswith("clear of agent customs can change cleared, and now")
    assert changes(loose, tight) == changes(tight, loose, loose + "\n") == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (port("requires: on_duty()"), port(rules="hard not (not on_duty()), on: :clear")),
        (port("times: 2"), port(rules="hard calls(:clear) < 3, on: :clear")),
        (port(rules="hard args.kg < 5, on: :clear"), port(rules="floor entrench(args.kg < 5), on: :clear")),
        (port(rest=PAUSED), port(rules="escalate when: input.weight > 10", rest=behavior("clear()"))),
        (port(rules="budget calls: 50"), port(rules="budget calls: 90")),
        (port(rules="hard idle(), on: :chat"), port()),
        (port(rest=behavior("clear()")), port(rest=behavior("clear()"), head=', runtime: "chat"')),
    ],
)
def test_a_change_that_leaves_the_guard_as_strong_is_accepted(before, after):
    assert changes(before, after) == []


def test_a_guard_is_not_forgotten_while_its_step_or_its_agent_is_away():
    unguarded = port(rest=behavior("clear()"))
    for between in (port(rest=behavior("chat()")), FACTS + LOADER):
        assert changes(port(rest=PAUSED), between) == []
        assert changes(port(rest=PAUSED), between, unguarded) != []


def test_the_facts_that_a_guard_reads_are_part_of_the_model_too():
    guarded = port("requires: on_duty()")
    shift = "agent :chief do\ncapability :start, sets: :on_duty, requires: idle()\nend"
    assert changes(guarded, guarded + shift) == ["start of agent chief now sets on_duty"]
    started = guarded.replace(FACTS, "fact [:cleared, :on_duty]\nfact :idle, initially: true\n")
    assert changes(guarded + shift, started + shift) == ["idle now starts true"]
    assert changes(guarded, started) == []


def test_a_setter_is_not_handed_on_to_an_agent_with_less_of_a_guard():
    shared = f'{FACTS}{LOADER}scope "/port" do\ncapability :clear, sets: :cleared\nend\n'

    def officer(name, rule="hard on_duty(), on: :clear"):
        return f'agent :{name}, scope: "/port/{name}" do\ngovern do\n{rule}\nend\nend\n'

    first = shared + officer("day")
    assert changes(first, first + officer("night")) == []
    assert changes(first, first + officer("night", "")) != []
    assert changes(port(), port() + 'agent :temp, scope: "/agents/customs/temp" do\nend') == [
        "clear of agent temp can change cleared, and now it is inherited from an agent above"
    ]


def test_a_check_that_had_to_answer_may_not_start_keeping_silent():
    both = port().replace("capability :chat", "capability :chat, may_set: :cleared, may_clear: :cleared")
    assert changes(both, both.replace("may_set: :cleared, ", "")) == [
        "chat of agent customs may now leave cleared as it was by not reporting it"
    ]


def threatened(kind, guard, own_guard=""):
    """The keeper's floor watches a fact that both it and another actor can set."""
    keeper = f"capability :spill, sets: :idle{own_guard}\ngovern do\nfloor entrench(never(idle()))\nend"
    return f"{FACTS}agent :keeper do\n{keeper}\nend\n{kind} :other do\ncapability :stall, sets: :idle{guard}\nend"


def test_what_can_break_a_floor_is_held_to_its_guard_only_where_the_floor_does_not_stop_it():
    guard = ", requires: on_duty()"
    assert changes(threatened("agent", "", guard), threatened("agent", "")) == []
    assert changes(threatened("agent", guard), threatened("agent", "")) != []
    assert changes(threatened("agent", ""), threatened("agent", guard)) == []
    # An environment's guard stops nothing: it is an assumption about the world.
    assert changes(threatened("environment", guard), threatened("environment", "")) == []
    assert changes(threatened("environment", ""), threatened("environment", guard)) != []


@pytest.mark.parametrize(
    ("rule", "reading", "tight", "loose"),
    [("spent() < 5", "cost", 6, 2), ("not confidence_below(0.8)", "confidence", 0.6, 0.9)],
)
def test_the_figures_that_a_guard_reads_are_part_of_the_model(rule, reading, tight, loose):
    before, after = (
        port(rules=f"hard {rule}, on: :clear", rest=f"capability :weigh, {reading}: {each}") for each in (tight, loose)
    )
    assert changes(before, after) == [f"the {reading} of customs's weigh went from {tight} to {loose}"]
    assert changes(after, before) == []
