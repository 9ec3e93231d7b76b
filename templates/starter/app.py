"""The tools behind agents.cc2. Commands load them with `--app app.py:setup`."""

import json
from pathlib import Path

from cc2 import Harness, PluginContext, plugin


def pay(to: str, amount: float) -> dict[str, float]:
    """Records a payment in payments.jsonl."""
    with Path("payments.jsonl").open("a", encoding="utf-8") as book:
        print(json.dumps({"to": to, "amount": amount}), file=book)
    return {"paid": amount}


@plugin(name="till", version="1.0.0")
async def till(context: PluginContext) -> None:
    context.tools.register(pay)


def setup(harness: Harness) -> None:
    harness.register_plugin_type("till", till)
