import re
from contextlib import asynccontextmanager

import pytest
from mcp import Client

from cc2.runtime.adapters.mcp.config_file import servers_in_file
from cc2.runtime.adapters.mcp.gateway import Gateway, GatewayClient, GatewayOptions, server
from cc2.runtime.registry import Registry
from cc2.runtime.store import Store
from tests.support.gateways import config_file
from tests.support.mcp_servers import Unruly

PROGRAM = """
agent :clerk do
  view tools: [:pay, :wipe, :say, :refuse, :hang, :crash, :flood, :grow, :grown, :environment, :other, :b_pay]
  capability :pay, args: [amount: :number, pin: :secret]
  govern do
    hard total(:pay, :amount) <= 100, on: :pay, message: "A hundred is the most."
    escalate when: true, on: :wipe
  end
end
"""


class Office:
    """A store with `PROGRAM` published, an unruly server, and a gateway in this process."""

    def __init__(self, folder, store, cc2):
        self.folder, self.store, self._cc2 = folder, store, cc2
        self.server = Unruly(folder)
        self.publish(PROGRAM)

    def cc2(self, *arguments):
        finished = self._cc2(*arguments, "--store", self.store)
        assert finished.code == 0, finished.err
        return finished.out.strip()

    def publish(self, text=PROGRAM, replace=("", "")):
        (self.folder / "agents.cc2").write_text(text.replace(*replace))
        self.cc2("publish", self.folder / "agents.cc2", "--prune")

    def edit(self, old, new):
        self.publish(replace=(old, new))

    def key(self, name, *options, agent="clerk"):
        return self.cc2("keys", "add", name, "--role", "agent", "--agent", agent, *options)

    def open_calls(self, command="approve"):
        return re.findall(rf"cc2 {command} (call_\w+)", self.cc2("runs"))

    @asynccontextmanager
    async def client(self, servers=None, *, wait=0, timeout=60, resources=False, prompts=False, **options):
        named = servers_in_file(config_file(self.folder, servers or {"unruly": self.server.entry}))
        with Store.open(self.store) as store:
            async with Gateway(Registry(store), named, GatewayOptions(wait, timeout, resources, prompts)) as gateway:
                served = gateway.mcp_server(lambda _: GatewayClient("clerk", "t"))
                async with Client(served, cache=None, **options) as client:
                    yield client


@pytest.fixture
def location(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def office(tmp_path, location, cc2, monkeypatch):
    monkeypatch.setattr(server, "WATCH_SECONDS", 0.02)
    return Office(tmp_path, location, cc2)
