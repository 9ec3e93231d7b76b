"""A store whose agent is governed through guards, with a server on it."""

from contextlib import contextmanager

from tests.webapp.desk import Desk
from tests.webapp.servers import Server

PROGRAM = """
agent :teller do
  capability :look, args: [account: :string]
  capability :unlock, args: [pin: :secret]
  capability :pay, args: [to: :string, amount: :number]
  capability :gift, args: [to: :string, amount: :number]
  govern do
    hard args.amount <= 1000, on: :pay
    escalate when: total(:pay, :amount) > 100, on: :pay, by: :finance
    escalate when: total(:gift, :amount, where: it.args.to == args.to, within: hours(1), across: :threads) > 50,
      on: :gift
  end
end
"""


class Chats:
    def __init__(self, desk, server):
        self.desk, self.server, self.harness = desk, server, desk.harness

    def guard(self, thread, user="ana"):
        return self.harness.guard("teller", thread_id=thread, user_id=user)

    def approve(self, step, **options):
        return self.desk.do(self.harness.runs.approve(step, groups=["finance"], **options))

    def thread(self, address, **query):
        answer = self.server.api.get(f"/api/threads/{address}", params=query or None)
        assert answer.status_code == 200, answer.text
        return answer.json()


def make(guard, tool, result="ok", call_id=None, **arguments):
    """Asks for a call, and completes it if it is allowed."""
    decision = guard.authorize(tool, arguments, call_id=call_id)
    if decision.outcome == "allow":
        guard.complete(decision.call_id, result=result)
    return decision


def told(entries):
    """Each entry in a few words."""
    return [
        (each["step"]["tool"], each["step"]["state"]) if each["step"] else each["text"] or each["kind"]
        for each in entries
    ]


@contextmanager
def chats_on(folder, store=None):
    desk = Desk(folder, store)
    try:
        desk.publish("teller.cc2", PROGRAM)
        with Server(desk.store) as server:
            yield Chats(desk, server)
    finally:
        desk.close()
