"""The request bodies of erasing and pruning. A form and a JSON body both become one, which calls the operation."""

from typing import Annotated

from msgspec import Meta, Struct

from cc2.runtime.operations import ErasureReport, ErasureTarget, erasing

from .actions import Reason
from .http import RequestContext

_ONE_OF = Meta(description="Give one of user, tenant and thread.")


class ErasureRequest(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """What erasing and pruning both take."""

    reason: Reason
    reviewer: Annotated[str, Meta(min_length=1, max_length=200, description="A key or a proxy overrides it.")] = (
        "dashboard"
    )
    # So an example that is pasted erases nothing.
    dry_run: Annotated[bool, Meta(description="Says what would be erased, and changes nothing.", examples=[True])] = (
        False
    )
    rewrite: Annotated[bool | None, Meta(description="As --rewrite, or --no-rewrite if false.")] = None

    def target(self) -> ErasureTarget:
        raise NotImplementedError

    def perform(self, request: RequestContext) -> ErasureReport:
        reason, reviewer = self.reason.strip(), request.reviewer(self.reviewer)
        return erasing.erase(
            request.store, self.target(), dry_run=self.dry_run, rewrite=self.rewrite, reason=reason, reviewer=reviewer
        )


class Erase(ErasureRequest, kw_only=True, frozen=True):
    """Erases the threads of a user or a tenant, or one thread."""

    user: Annotated[str | None, Meta(description=_ONE_OF.description, examples=["ana"])] = None
    tenant: Annotated[str | None, _ONE_OF] = None
    thread: Annotated[str | None, _ONE_OF] = None

    def target(self) -> ErasureTarget:
        return ErasureTarget.of(user=self.user, tenant=self.tenant, thread=self.thread)


class Prune(ErasureRequest, kw_only=True, frozen=True):
    """Erases the threads that have not been used for some time."""

    older_than: Annotated[str, Meta(description="A number and s, m, h, d or w, such as 90d.", examples=["90d"])]

    def target(self) -> ErasureTarget:
        return ErasureTarget.older_than(self.older_than)
