"""The audit log: certificates, the hash chain that links them, and its verification. Start with `certificates.py`."""

from . import certificates, chain, verification
from .canonical import portable
from .certificates import Certificate, CertificateFilter
from .exporting import export, within_size_limit
from .verification import MAX_FAULTS, ChainFault, verify

__all__ = [
    "MAX_FAULTS",
    "Certificate",
    "CertificateFilter",
    "ChainFault",
    "certificates",
    "chain",
    "export",
    "portable",
    "verification",
    "verify",
    "within_size_limit",
]
