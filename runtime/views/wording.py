"""Values as the command line and the dashboard both write them."""

from cc2.compiler.rendering import inert

_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


def age(seconds: float) -> str:
    """In the largest unit that fits, rounded down."""
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= size), ("s", 1))
    return f"{max(seconds, 0) // size:.0f}{unit}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spelt_out(line: str) -> str:
    """A person approves what they see, so each character that hides, or reorders others, becomes its escape."""
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in inert(line))
