"""Functions of text."""

from .functions import function
from .record import Parameter

STRINGS = (
    function(
        "downcase",
        Parameter("text", types=("string",)),
        result="string",
        doc="The string in lower case, by Unicode's rules for no particular language.",
        example="downcase(args.email)",
        compute=str.lower,
        try_also=lambda text: [text.upper(), text.lower()],
    ),
)
