"""What a name means in a filter when it is written as pages and commands show it."""

import re

from sqlalchemy import bindparam, exists, func, literal_column, or_, select

from ..tables import CERTIFICATES, RUNS
from ..transactions import Transaction

_SHORT_ID = re.compile(r"(?:…|\.\.\.)?([0-9a-f]{8})")
# The expression is that of the index cc2_runs_short_id.
_ENDING_IN = select(RUNS.c.id).where(func.substr(RUNS.c.id, literal_column("16")) == bindparam("end")).limit(10)
_IS_AN_AGENT = select(or_(*(exists().where(table.c.agent == bindparam("name")) for table in (CERTIFICATES, RUNS))))


def run_ids(tx: Transaction, text: str) -> list[str]:
    """The runs that a whole id, or its last eight digits, can mean. It is the text itself if there is none."""
    short = _SHORT_ID.fullmatch(text.lower())
    return (tx.values(_ENDING_IN, end=short[1]) if short else []) or [text]


def pin(tx: Transaction, agent: str | None, revision: str | None) -> tuple[str | None, str | None]:
    """The agent and the revision in `support@1`, unless that is some agent's whole name. A revision may be `@1`."""
    if agent is not None and "@" in agent and not tx.value(_IS_AN_AGENT, name=agent):
        name, _, its_revision = agent.rpartition("@")
        # If the two revisions differ, the whole name stays, and matches nothing.
        if revision is None or revision.removeprefix("@") == its_revision:
            return name or None, its_revision or None
    return agent, revision and revision.removeprefix("@")
