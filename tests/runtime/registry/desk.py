"""Programs and shorthand for the registry's tests."""

from cc2.compiler.model.plans import AgentPlan, Program
from cc2.compiler.source import Source
from cc2.runtime.operations.publishing import publish_without_app
from cc2.runtime.registry.changes.change import Change
from tests.support.programs import program

TRAIN = """
fact [:built, :tested, :deployed]
agent :dev, revision: "1" do
  capability :build, sets: [:built]
end
agent :qa, revision: "1" do
  capability :verify, requires: built(), sets: [:tested]
  capability :release, requires: tested(), sets: [:deployed]
end
coalition :ship, agents: [:dev, :qa], revision: "1" do
  ensure deployed()
  owns :dev, &build/1
  owns :qa, [&verify/1, &release/1]
  floor entrench(implies(deployed(), tested()))
end
"""


def support(revision="1", rule="hard args.amount <= 500", name="support", options=""):
    return f"""
agent :{name}, revision: "{revision}"{options} do
  capability :refund, args: [amount: :number]
  govern do
    {rule}
  end
end
"""


def files(text, **options):
    return Change(files=program(text), sources=[Source("test.cc2", text)], **options)


def publish(registry, text, **options):
    return publish_without_app(registry, files(text, **options)).unless_refused()


def change(registry, **options):
    return publish_without_app(registry, Change(**options)).unless_refused()


def from_python(name, revision="1", **fields):
    return Program(agents={name: AgentPlan(name=name, revision=revision, **{"scope": f"/agents/{name}"} | fields)})


def admitted(registry, name):
    with registry.store.write() as tx:
        return registry.admit(tx, name)[1]


def read(registry, function, *arguments, **options):
    with registry.store.read() as tx:
        return function(tx, *arguments, **options)
