"""Where notices go: an HTTP URL gets a signed CloudEvent, and any other is Apprise's.

Any part of a URL may be a credential, so no error, log record or table gets more of it than its scheme.
"""

import base64
import hashlib
import json
import logging
import os
import re
import secrets
from abc import ABC, abstractmethod
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cached_property

from cc2.errors import BadInput, MissingExtraError

from ..store import Store
from ..store.repositories import notices
from .messages import NoticeMessage

SECRET_VARIABLE = "CC2_WEBHOOK_SECRET"
TIMEOUT_SECONDS = 15

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,31})://")
# These log the URLs that they are given.
_HTTP_LOGGERS = ("urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager", "urllib3.util.retry")
_IS_SENDING = ContextVar("cc2_is_sending_a_notice", default=False)


class NotDelivered(Exception):
    """An attempt that failed. Its text is fit for a log."""


class Destination(ABC):
    """One `--notify` URL. `name` is safe to print."""

    def __init__(self, url: str, name: str) -> None:
        self._url, self.name = url, name

    @cached_property
    def id(self) -> str:
        """The same in every process. The hash is a slow one, as the URL may hold a weak password."""
        return hashlib.scrypt(os.fsencode(self._url), salt=b"cc2 destination", n=2**14, r=8, p=1, dklen=16).hex()

    def send(self, message: NoticeMessage) -> None:
        """Returns once the receiver has accepted the message."""
        before = _IS_SENDING.set(True)
        try:
            self._transmit(message)
        finally:
            _IS_SENDING.reset(before)

    @abstractmethod
    def _transmit(self, message: NoticeMessage) -> None: ...


class _Webhook(Destination):
    def __init__(self, url: str, name: str, secret: str) -> None:
        import requests
        from standardwebhooks import Webhook

        super().__init__(url, name)
        self._signer = Webhook(secret)
        try:
            requests.Request("POST", url).prepare()
        except (requests.RequestException, ValueError):
            raise BadInput(f"{name} is not a valid URL") from None

    def _transmit(self, message: NoticeMessage) -> None:
        import requests

        body, now = json.dumps(message.cloud_event(), default=str), datetime.now(UTC)
        headers = {
            "content-type": "application/cloudevents+json",
            "webhook-id": message.notice.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message.notice.id, now, body),
        }
        with requests.post(
            self._url, body, headers=headers, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True
        ) as response:
            if not 200 <= response.status_code < 300:
                raise NotDelivered(f"it answered {response.status_code}")


class _AppriseService(Destination):
    def __init__(self, url: str, name: str) -> None:
        import apprise

        super().__init__(url, name)
        logging.getLogger("apprise").disabled = True
        asset = apprise.AppriseAsset(app_id="cc2", app_desc="cc2", service_timeout=2 * TIMEOUT_SECONDS)
        self._apprise = apprise.Apprise(asset=asset)
        if not self._apprise.add(url):
            raise BadInput(f"{name} is not a URL that Apprise understands")

    def _transmit(self, message: NoticeMessage) -> None:
        from apprise import NotifyFormat, NotifyType
        from apprise.conversion import text_to_markdown

        title, lines, form = message.title, [*message.lines, message.link], NotifyFormat.TEXT
        if self._apprise[0].resolve_format(form) == NotifyFormat.MARKDOWN:
            # Apprise escapes plain text for such a service, and would break the link with backslashes too.
            title, *lines = map(text_to_markdown, [title, *message.lines])
            lines, form = [*lines, f"[Open it in cc2]({message.link})"], NotifyFormat.MARKDOWN
        body = "\n".join(filter(None, [message.call, *lines]))
        if not self._apprise.notify(body, title, NotifyType.WARNING, form):
            raise NotDelivered("the service could not be reached, or refused it")


def destination_for(url: str, number: int, store: Store) -> Destination:
    """`number` is the URL's place among those that were given."""
    if not (scheme := _SCHEME.match(url := url.strip())):
        raise BadInput(f"--notify URL {number} must begin with a scheme, such as https://, slack:// or mailtos://")
    name = f"--notify URL {number} ({scheme[1]})"
    for logger in _HTTP_LOGGERS:
        logging.getLogger(logger).addFilter(_is_not_of_a_notice)
    try:
        if scheme[1].lower() in ("http", "https"):
            return _Webhook(url, name, webhook_secret(store))
        return _AppriseService(url, name)
    except ImportError:
        raise MissingExtraError("notify", "--notify") from None


def webhook_secret(store: Store) -> str:
    """The environment's secret or else the store's own, which is made when it is first asked for."""
    if given := os.environ.get(SECRET_VARIABLE, "").strip():
        if not re.fullmatch(r"(whsec_)?(?:[A-Za-z0-9+/]{4}){6,}([A-Za-z0-9+/]{2,3}={0,2})?", given):
            raise BadInput(f"{SECRET_VARIABLE} must be whsec_ and at least 24 characters of base64")
        return given
    with store.write() as tx:
        return notices.webhook_secret(tx, f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}")


def _is_not_of_a_notice(_: logging.LogRecord) -> bool:
    return not _IS_SENDING.get()
