"""An answer that is given just as another guard takes the call over."""

import pytest

from cc2.runtime.operations import answers
from cc2.runtime.registry import Stale

PROGRAM = """
agent :support do
  capability :refund
  govern do
    escalate when: true, on: :refund, by: :finance
    escalate when: args.amount > 1_000, on: :refund, by: :legal
  end
end
"""
BOTH = {"groups": ["finance", "legal"]}


@pytest.mark.parametrize("answer", ["approve", "deny"])
def test_an_answer_that_has_locked_the_earlier_guard_is_refused(bare_desk, monkeypatch, answer):
    desk = bare_desk.publish(PROGRAM)

    def ask():
        with desk.guard(user_id="ana") as guard:
            decision = guard.authorize("refund", {"amount": 900}, call_id="one")
            if decision.outcome == "allow":
                guard.complete(decision)
        return decision

    step = ask().step
    (found_before_the_lock,) = desk.pending()
    desk.approve(step, reviewer="bo", groups=["finance"], arguments={"amount": 5_000})
    assert (taken := ask()).outcome == "escalate" and taken.run_id != found_before_the_lock.run

    # SQLite has one writer at a time, so the answer is handed what it would have read just before the takeover.
    with monkeypatch.context() as patch:
        patch.setattr(answers.reads, "named_step", lambda *_: found_before_the_lock)
        with pytest.raises(Stale, match="has just been judged again"):
            getattr(desk, answer)(step, reviewer="cy", **BOTH)
    assert ask().outcome == "escalate"
    getattr(desk, answer)(step, reviewer="cy", **BOTH)
    assert ask().outcome == {"approve": "allow", "deny": "deny"}[answer]
