"""Keeps secrets out of what a person types in answer to a run, in Python, on the command line or on the web."""

from collections.abc import Mapping
from typing import Any

from cc2.errors import BadInput

from ..calls import SecretMasker, StepRecord, StoredArguments, dumps, readable
from ..observability import MASK, Redactor
from ..runs import known_in, thread_secrets
from ..store import Transaction
from ..store.repositories.runs import RunRow


class AnswerMasker:
    """Masks the secrets that the values in `typed` could hold.

    `known` are those of the caller's own harness, if it has one.
    Raises `KeyUnavailable` if something was typed, and the thread has secrets that this process cannot read.
    """

    def __init__(self, tx: Transaction, run: RunRow, actor: str, typed: list[Any], known: Redactor | None) -> None:
        typed = [readable(each) for each in typed if each is not None and each != ""]
        redactor = Redactor()
        for text in (*(known.spellings if known else ()), *known_in(tx, typed, run.generation, actor)):
            redactor.add(text)
        # Given as values too, so that one which is typed as a number is found.
        self._known = SecretMasker(redactor, redactor.spellings)
        self._all = SecretMasker(redactor, [*redactor.spellings, *(thread_secrets(tx, run.thread) if typed else ())])

    def masked(self, value: Any) -> Any:
        """Masks a reason, or anything else that is stored in clear."""
        return self._all.shown(value)

    def result(self, value: Any) -> Any:
        """Masks a settled result.

        A `:secret` argument stays, as in the tool's own result, since those are encrypted.
        """
        return self._known.shown(value)

    def arguments(self, step: StepRecord, edited: Mapping[str, Any]) -> StoredArguments:
        """Refuses an edit that holds a secret. An argument that is left as it was goes on as its masked form."""
        checked = {}
        for name, item in edited.items():
            was = dumps(step.arguments[name]) if name in step.arguments else None
            if dumps(item) != was:
                if self.masked(name) != name:
                    raise BadInput("edited arguments are stored, so their names cannot hold a secret")
                # Taking a right guess at a `:secret` for no change would confirm it.
                is_secret = name in step.notes.secret_arguments
                item = self.masked([item])[0]
                if is_secret or (dumps(item) != was and MASK in dumps(item)):
                    raise BadInput(f"{name} holds a secret, and edited arguments are stored, so it cannot be edited")
            checked[name] = item
        return StoredArguments(checked)
