"""What the solver says of two revisions on one question."""

from collections.abc import Sequence

from ..model.verdict_plan import Rule
from .drift import Drift
from .rehearsal import Rehearsal, Thread
from .scenes import Scene
from .sides import PeerCall, Question, Side
from .solving import Term, any_of, not_
from .symbolic_gate import Severity, at_end, on_call
from .witnesses import Witness

Rules = Sequence[Sequence[Rule]]
Script = Sequence[str | PeerCall | None]


def could_be_harsher(sides: tuple[Side, Side], drift: Drift, question: Question, rules: Rules) -> bool:
    """False proves that, whatever came before, the first side is never the harsher. No rule may need a monitor."""
    play = _rehearsal(sides, question, ())
    play.let_drift(drift)
    for thread in play.threads:
        thread.trail.clear()
    return play.problem.solve(_harsher(play, question, rules)) is not None


def example(sides: tuple[Side, Side], question: Question, script: Script) -> Witness | None:
    """A run of these steps after which the first side is the harsher. None stands for any change of facts."""
    play, rules = _rehearsal(sides, question, script), [side.rules(question.behavior) for side in sides]
    for tool in script:
        if tool is None:
            play.move()
            continue
        scenes = play.propose(tool)
        if isinstance(tool, str):
            play.problem.require(*(not_(each.denied) for each in _on_call(play, tool, scenes, rules)))
        play.complete(scenes)
    harsher = _harsher(play, question, rules)
    play.wish_declared_costs()
    solution = play.problem.solve_plainly(harsher)
    return None if solution is None else Witness(play.moments(solution), question.ends)


def _rehearsal(sides: tuple[Side, Side], question: Question, script: Script) -> Rehearsal:
    called = (step for step in (*script, question.tool) if isinstance(step, str))
    return Rehearsal(*sides, {*sides[0].tools, *sides[1].tools, *called, *(call.tool for call in sides[0].peers)})


def _harsher(play: Rehearsal, question: Question, rules: Rules) -> Term:
    if question.tool is not None:
        first, second = _on_call(play, question.tool, play.propose(question.tool), rules)
    elif question.ends:
        pairs = zip(play.threads, rules, strict=True)
        first, second = (at_end(list(filter(each.side.owes_at_end, mine)), each.trail) for each, mine in pairs)
    else:
        first, second = (_on_pause(play, thread, question) for thread in play.threads)
    play.stage.values.settle()
    return first.exceeds(second)


def _on_call(play: Rehearsal, tool: str, scenes: Sequence[Scene], rules: Rules) -> list[Severity]:
    return [
        on_call(thread.side.capability(tool), mine, scene, thread.trail, thread.members)
        if thread.side.sees(tool)
        else Severity(True, False)
        for thread, scene, mine in zip(play.threads, scenes, rules, strict=True)
    ]


def _on_pause(play: Rehearsal, thread: Thread, question: Question) -> Severity:
    scene = play.resting(thread)
    return Severity(False, any_of(*(not_(scene.truth(step.condition).false) for step in question.pauses(thread.side))))
