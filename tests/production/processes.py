"""Real processes that cost no start-up: they are forked from one that has imported everything."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

PRELOADED = [
    "cc2.runtime.adapters.langgraph.agents.chat",
    "cc2.runtime.adapters.langgraph.steps.caller",
    "cc2.runtime.store.backends.postgres",
    "pytest",
    "tests.production.faults.bank",
]


def forks():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    return context


def in_a_process(work, *arguments):
    """What the coroutine function returns or raises."""
    with ProcessPoolExecutor(1, mp_context=forks()) as process:
        return process.submit(_run, work, arguments).result()


def _run(work, arguments):
    return asyncio.run(work(*arguments))
