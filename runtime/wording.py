"""Formats ages, counts and untrusted text, for both the command line and the dashboard."""

from cc2.compiler.rendering import inert

_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


def age(seconds: float) -> str:
    """A duration in the largest unit that fits, rounded down."""
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= size), ("s", 1))
    return f"{max(seconds, 0) // size:.0f}{unit}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spelt_out(line: str) -> str:
    """Escapes each character that is invisible or reorders others, so that a person sees what they approve."""
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in inert(line))
