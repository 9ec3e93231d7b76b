"""The exceptions that composition raises. No message contains a secret's value."""

from cc2.errors import Refused


class RevisionConflict(Refused, ValueError):
    """The revision exists already, with other content."""


class MountFailed(Refused):
    """This worker cannot mount what a run needs. Other agents and other workers are not affected."""


class CapabilityUnavailable(Refused, LookupError):
    """The scope sees no provider of the capability, or several and no preference."""


class SecretUnavailable(Refused, LookupError):
    """The secret provider has no value under that name."""
