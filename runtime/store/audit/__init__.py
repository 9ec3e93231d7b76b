"""The audit log: certificates, the hash chain that links them, and its verification. Start with `certificates.py`."""

from . import certificates, chain, display, follower, remains, searching, text_index, verification
from .canonical import portable
from .certificates import Certificate, CertificateFilter
from .display import ShownCertificate
from .exporting import export, within_size_limit
from .follower import DerivedTable
from .verification import MAX_FAULTS, ChainFault, verify

__all__ = [
    "MAX_FAULTS",
    "Certificate",
    "CertificateFilter",
    "ChainFault",
    "DerivedTable",
    "ShownCertificate",
    "certificates",
    "chain",
    "display",
    "export",
    "follower",
    "portable",
    "remains",
    "searching",
    "text_index",
    "verification",
    "verify",
    "within_size_limit",
]
