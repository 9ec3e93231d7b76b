"""Adding, listing and revoking access keys. Each change leaves a certificate."""

import json
from collections.abc import Sequence

from cc2.errors import BadInput, NotFound, Refused

from ..access import AccessKey, Role, WayIn, key_digest, new_key, same_name
from ..registry import history
from ..store import Store, Transaction, certificates
from ..store.repositories import access_keys
from ..store.repositories.access_keys import AccessKeyRow

LONGEST_NAME = 200


def add(
    store: Store,
    name: str,
    role: Role,
    *,
    groups: Sequence[str] = (),
    agent: str | None = None,
    tenant_id: str | None = None,
    way_in: WayIn | None = None,
    lasts_seconds: float | None = None,
    reviewer: str = "",
) -> str:
    """Makes a key and returns it. The store keeps only its hash, so it cannot be shown again."""
    for what, texts in {"name": [name], "group": groups, "agent": [agent], "tenant": [tenant_id]}.items():
        for text in texts:
            if text is not None and not (0 < len(text) <= LONGEST_NAME and text.isprintable() and text == text.strip()):
                raise BadInput(f"a key's {what} takes 1 to {LONGEST_NAME} visible characters, and {text!r} is not that")
    if role is Role.AGENT and (agent is None or groups):
        raise BadInput("a key with the role agent needs --agent, and is in no group")
    if role is not Role.AGENT and (agent or tenant_id or way_in):
        raise BadInput("--agent, --tenant and --for are for a key with the role agent")
    key_id, text = new_key()
    with store.write() as tx:
        tx.lock(access_keys.LOCK)
        # `by:` knows a run's user by the name of the agent's key, so that person must be able to have one of their own.
        if taken := [key for key in _active_by_name(tx, name) if (key.role is Role.AGENT) == (role is Role.AGENT)]:
            raise Refused(f"{taken[0].name} already has a key; revoke it first with `cc2 keys revoke`")
        now, group_names = tx.now(), json.dumps(sorted(set(groups)))
        expires_at = None if lasts_seconds is None else now + lasts_seconds
        row = AccessKeyRow(key_id, key_digest(text), name, role.value, group_names, agent, tenant_id, now, expires_at)
        row = row._replace(way_in=None if way_in is None else way_in.value)
        access_keys.insert(tx, row)
        _certify(tx, AccessKey.from_row(row, now), "added", f"{name} has a key with the role {role}", "", reviewer)
    return text


def listing(tx: Transaction) -> list[AccessKey]:
    now = tx.now()
    return [AccessKey.from_row(row, now) for row in access_keys.every(tx)]


def revoke(store: Store, name: str, *, role: Role | None = None, reason: str = "", reviewer: str = "") -> str:
    """Revokes the keys of this name, or the one with that role, from their next request on. Returns what was done."""
    with store.write() as tx:
        tx.lock(access_keys.LOCK)
        if not (found := [key for key in _active_by_name(tx, name) if role in (None, key.role)]):
            raise NotFound(
                f"{name} has no {'' if role is None else f'{role} '}key in force; `cc2 keys list` shows them all"
            )
        sentences = []
        for key in found:
            access_keys.revoke(tx, key.id, tx.now())
            whose = f"{key.name} for {key.agent}" if key.agent else key.name
            sentences.append(_certify(tx, key, "revoked", f"the key of {whose} is revoked", reason, reviewer))
        return "\n".join(sentences)


def _active_by_name(tx: Transaction, name: str) -> list[AccessKey]:
    return [key for key in listing(tx) if key.state == "active" and same_name(key.name, name)]


def _certify(tx: Transaction, key: AccessKey, outcome: str, event: str, reason: str, reviewer: str) -> str:
    sentence = event + history.attribution(reason, reviewer)
    about = {"key": key.id, "name": key.name, "role": key.role.value, "groups": list(key.groups)}
    about |= {"way_in": key.way_in.value} if key.way_in else {}
    data = about | {"tenant": key.tenant_id, "expires_at": key.expires_at, "reason": reason, "reviewer": reviewer}
    certificates.append(tx, kind="key", outcome=outcome, sentence=sentence, data=data, agent=key.agent)
    return sentence
