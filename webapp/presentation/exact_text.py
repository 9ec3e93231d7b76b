"""Makes every template show text as it is, without the template's asking.

A browser hides some characters, lets others reorder the line, and folds runs of spaces. So each rendered page is gone
over once: an unseen character becomes a marked escape, the white space inside a value is kept, and right-to-left words
are kept from moving what surrounds them. What a form sends back, a field's value or a textarea, is left alone.
"""

import html
import re
from typing import Any

from jinja2 import Template
from markupsafe import Markup, escape

from cc2.compiler.escapes import pieces_of_lines, spelt_out_lines

# A value's white space travels as character references, which tells it from a template's own indentation.
_SPACES = re.compile(r"[ \t\r\n]{2,}|[\t\n]")
_KEPT_SPACES = re.compile(r"(?:&#(?:32|9|10|13);)+")
_AS_REFERENCES = {ord(each): f"&#{ord(each)};" for each in " \t\r\n"}
_NEEDS_WORK = re.compile(rf"[^ -~\n]|{_KEPT_SPACES.pattern}")

# Values are escaped, so each angle bracket is a template's own.
_TAG = re.compile(r"(</?[a-zA-Z][^<>]*>)")
_SHOWN_ATTRIBUTE = re.compile(r'(?<=\s)(?:title|aria-label|placeholder|alt)="[^"]*"')
_VERBATIM = ("<textarea", "<script", "<style")
_HOLDS_NO_ELEMENT = ("<title", "<option")

_RTL = r"\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
# Right-to-left words, with what stands between them and a number that ends them.
# A quote or a Latin letter ends the phrase.
_PHRASE = re.compile(rf"[{_RTL}](?:[^{_RTL}a-zA-Z&<\n]*+[{_RTL}])*+(?: \d++(?:[.,]\d++)*+)?")


class ExactTemplate(Template):
    """A template whose output shows text as it is."""

    def render(self, *args: Any, **kwargs: Any) -> str:
        return _exact_page(super().render(*args, **kwargs))


def finalize(value: Any) -> Any:
    """What Jinja does with each value that a template prints."""
    return value if hasattr(value, "__html__") else keeping_spaces(escape(value))


def keeping_spaces(markup: Markup) -> Markup:
    """For a filter that makes HTML of a value: says that the white space in it is the value's."""
    return Markup(_SPACES.sub(lambda run: run[0].translate(_AS_REFERENCES), markup))


def _exact_page(page: str) -> str:
    parts = _TAG.split(page)
    tag, in_svg = "", False
    for number, part in enumerate(parts):
        if number % 2:
            tag, in_svg = part, part.startswith("<svg") or (in_svg and part != "</svg>")
        if not _NEEDS_WORK.search(part):
            continue
        if number % 2:
            parts[number] = _SHOWN_ATTRIBUTE.sub(lambda found: spelt_out_lines(found[0]), part)
        elif tag.startswith(_VERBATIM):
            parts[number] = _KEPT_SPACES.sub(lambda run: html.unescape(run[0]), part)
        elif in_svg or tag.startswith(_HOLDS_NO_ELEMENT):
            parts[number] = _KEPT_SPACES.sub(lambda run: "&nbsp;" * run[0].count(";"), spelt_out_lines(part))
        else:
            parts[number] = _exact_text(part, has_own_direction='dir="auto"' in tag)
    return "".join(parts)


def _exact_text(text: str, *, has_own_direction: bool) -> str:
    shown = "".join(
        f'<span class="unseen" dir="ltr" title="A character that cannot be seen">{piece}</span>' if is_escape else piece
        for piece, is_escape in pieces_of_lines(text)
    )
    if not has_own_direction:
        shown = _PHRASE.sub(r"<bdi>\g<0></bdi>", shown)
    shown = _KEPT_SPACES.sub(lambda run: f'<span class="spaces">{html.unescape(run[0])}</span>', shown)
    # As one element, so that a flex or grid parent does not lay out the parts one by one.
    return text if shown == text else f"<span>{shown}</span>"
