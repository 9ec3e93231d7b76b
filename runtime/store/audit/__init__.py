"""The audit log: certificates, the hash chain that links them, and its verification. Start with `certificates.py`."""

from . import certificates, chain, follower, remains, verification
from .canonical import portable
from .certificates import Certificate, CertificateFilter
from .exporting import export, within_size_limit
from .follower import DerivedTable
from .verification import MAX_FAULTS, ChainFault, verify

__all__ = [
    "MAX_FAULTS",
    "Certificate",
    "CertificateFilter",
    "ChainFault",
    "DerivedTable",
    "certificates",
    "chain",
    "export",
    "follower",
    "portable",
    "remains",
    "verification",
    "verify",
    "within_size_limit",
]
