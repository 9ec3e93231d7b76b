"""The roots of cc2's exceptions, grouped by what a caller would do about them."""


class Cc2Error(Exception):
    """Anything that cc2 raises on purpose. Its message is fit to show to a user."""

    exit_code = 1


class BadInput(Cc2Error):
    """The source, an argument or a name is wrong, and the caller must correct it."""

    exit_code = 2


class InvalidSpec(BadInput, ValueError):
    """An AgentSpec, a plugin or a tool is declared wrongly."""


class NotFound(BadInput):
    """No agent, revision, run, call or certificate has that name."""


class Refused(Cc2Error):
    """The request was understood and the answer is no. Nothing was changed."""


class StoreError(Cc2Error):
    """The store cannot be read or written, so nothing that depends on it may go ahead."""


class MissingExtraError(Cc2Error, ImportError):
    """An optional part of cc2 is not installed."""

    exit_code = 2

    def __init__(self, extra: str, purpose: str) -> None:
        super().__init__(f'{purpose} needs the "{extra}" extra: in a cc2 checkout, run pip install ".[{extra}]"')
        self.extra = extra
