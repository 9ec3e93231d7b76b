"""Functions that parse e-mail addresses, URLs and paths.

A tool may parse the text with another library than the gate does. So an address or a URL is read by two parsers, and
is unknown unless they agree. The parsers are imported on first use, so that `cc2 check` starts quickly.
"""

import posixpath
import re
from contextlib import suppress
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import urlsplit

from .functions import function
from .strings import in_nfc, string

# The longest line that a message may have. The parser's time grows faster than the length.
MAX_ADDRESS_CHARACTERS = 998

_LONGEST_NAME = 253
_HOST_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")


def _ascii_name(name: str) -> str | None:
    """A host name in lower case and Punycode, if both versions of IDNA agree on it and change none of its letters."""
    from ada_url import idna_to_ascii

    # Punycode takes time in the square of the length.
    if len(name) > _LONGEST_NAME:
        return None
    with suppress(ValueError):
        encoded = name.lower().encode("idna")
        unchanged = name.isascii() or encoded.decode("idna") == name.lower()
        if unchanged and idna_to_ascii(name) == encoded and _HOST_NAME.fullmatch(encoded.decode()):
            return encoded.decode()
    return None


def _email_domain(written: str) -> str | None:
    from email import errors, policy, utils

    # Mailers differ on an `@` in quotes or a comment, and on an encoded word.
    if len(written) > MAX_ADDRESS_CHARACTERS or not written.isprintable() or written.count("@") != 1 or "=?" in written:
        return None
    try:
        header = policy.default.header_factory("to", written)
        (group,), ((_, lenient),) = header.groups, utils.getaddresses([written])
        (address,) = group.addresses
    except Exception:
        # Besides too many addresses: the parser raises errors of several kinds for malformed ones.
        return None
    is_faulty = any(not isinstance(defect, errors.NonASCIILocalPartDefect) for defect in header.defects)
    if is_faulty or group.display_name is not None or lenient.rpartition("@")[2] != address.domain:
        return None
    return _ascii_name(address.domain)


def _url_host(written: str) -> str | None:
    """By WHATWG's standard, as browsers read it, and by RFC 3986, as most libraries do."""
    from ada_url import parse_url

    if not written.isprintable() or " " in written:
        return None
    try:
        parts = urlsplit(written)
        if not parts.hostname or len(parts.netloc) > 1000 or parts.netloc.count("@") > 1 or "\\" in parts.netloc:
            return None
        by_browsers = parse_url(written, attributes=("hostname",))["hostname"].lower()
    except (KeyError, ValueError):
        return None
    if by_browsers.startswith("["):
        return parts.hostname if by_browsers == f"[{parts.hostname}]" else None
    name = _ascii_name(parts.hostname.removesuffix("."))
    return name if name == by_browsers.removesuffix(".") else None


def _resolved(path: str) -> PurePosixPath | None:
    """The path with `.` and `..` resolved, unless a system or a library would take it for something else."""
    if not path or path[0] == "~" or "\\" in path or "\0" in path or "://" in path:
        return None
    resolved = posixpath.normpath(re.sub("^/+", "/", path))
    return None if PureWindowsPath(resolved).drive or path[1:2] == ":" else PurePosixPath(resolved)


def _path_inside(path: str, folder: str) -> bool | None:
    inner, outer = _resolved(path), _resolved(folder)
    if inner is None or outer is None or inner.is_absolute() != outer.is_absolute():
        return None
    return inner.is_relative_to(outer) and ".." not in inner.parts[len(outer.parts) :]


def _inside_other(folder: str, other: str) -> bool | None:
    """Whether each path in the folder is in the other one, if that is the same for them all."""
    if not (folder.startswith("/") and other.startswith("/")):
        return None
    return _path_inside(folder, other) or (False if _path_inside(other, folder) is False else None)


def _fault_of_path(path: str) -> tuple[str, str] | None:
    return None if _resolved(path) else ("is not a plain path", 'write one with `/` and no `~`, such as `"/srv/data"`')


ADDRESSES = (
    function(
        "email_domain",
        string("address"),
        result="string",
        doc="The domain of one e-mail address, in lower case and Punycode. It is unknown for two addresses.",
        example="email_domain(args.to)",
        unknown=("is given text that is not exactly one e-mail address", 'write one such as `"ann@acme.example"`'),
        steps=lambda written: 200 + 20 * min(len(written), MAX_ADDRESS_CHARACTERS),
        compute=in_nfc(_email_domain),
        try_also=lambda text: [f"a@{text}"],
    ),
    function(
        "url_host",
        string("url"),
        result="string",
        doc="The host of a URL, in lower case and Punycode. It is unknown if parsers read the URL differently.",
        example="url_host(args.url)",
        unknown=("is given text that is not a URL with one clear host", 'write one such as `"https://acme.example/a"`'),
        steps=lambda written: 50 if written.isascii() else 1000,
        compute=in_nfc(_url_host),
        try_also=lambda text: [f"https://{text}/"],
    ),
    function(
        "path_inside",
        string("path", _fault_of_path),
        string("folder", _fault_of_path),
        result="boolean",
        doc="Whether the path is the folder or lies below it, once `..` is resolved. Links on the disk are not seen.",
        example='path_inside(args.path, "/srv/data")',
        unknown=("needs two plain paths that are both absolute or both relative", "begin both with `/`, or neither"),
        steps=lambda path, folder: 30 + path.count("/") + folder.count("/"),
        compute=in_nfc(_path_inside),
        try_also=lambda text: [f"{text}/a", f"{text}/..", f"{text}/a/.."],
        entails=in_nfc(_inside_other),
    ),
)
