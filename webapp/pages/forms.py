"""Parses an action's form, and shows the confirmation page that comes before the action."""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
from litestar import Response
from litestar.enums import RequestEncodingType
from litestar.params import Body

from cc2.errors import BadInput, Cc2Error, NotFound, Refused
from cc2.runtime.views import Consequences

from ..actions import ActionRequest
from ..http import Html, RequestContext, describe
from ..settings import CSRF_FIELD

Form: TypeAlias = Annotated[dict[str, str], Body(media_type=RequestEncodingType.URL_ENCODED)]

_A = TypeVar("_A", bound=msgspec.Struct)


def read_action(kind: type[_A], fields: dict[str, Any]) -> _A:
    """Converts a form to an action.

    A field left empty counts as not given. Only the API may name its own reviewer.
    """
    given = {name: value for name, value in fields.items() if value != "" and name not in (CSRF_FIELD, "reviewer")}
    if not str(given.get("reason", "")).strip():
        raise BadInput("Give a reason. The certificate records it.")
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"The form is not right: {error}") from None


class Confirmation:
    """Shows an action's consequences, and performs it. A refusal comes back in the form, with what was typed.

    The form that comes back must never ask for more than the one that was sent.
    """

    def __init__(
        self,
        request: RequestContext,
        *,
        verb: str,
        subject: str,
        back: str,
        preview: Callable[[], Consequences],
        **more: Any,
    ) -> None:
        self._request = request
        self._preview = preview
        self._back = back
        self._context = {"verb": verb, "subject": subject, "back": back, "about": None, **more}

    def ask(self, typed: dict[str, str] | None = None, error: Cc2Error | None = None) -> Html:
        status, problem = describe(error) if error else (200, None)
        view = None
        try:
            view = self._preview()
        except Refused as refusal:
            status, problem = describe(refusal)
        typed = typed or {}
        outdated = view and any(typed.get(name, str(now)) != str(now) for name, now in view.expected.items())
        context = {**self._context, "view": view, "typed": typed, "problem": problem, "outdated": outdated}
        # It stays still, so that what the reader confirms is what they read.
        return self._request.page("pages/confirm.html", still=True, status_code=status, **context)

    def perform(self, kind: type[ActionRequest], target: str, form: dict[str, str], **fixed: Any) -> Response[Any]:
        """`fixed` are the action's fields that the form does not hold as they are."""
        try:
            done = read_action(kind, form | fixed).perform(self._request, target)
        except NotFound:
            raise
        except (BadInput, Refused) as error:
            return self.ask(form, error)
        return self._request.after_action(self._back, done.certificate)
