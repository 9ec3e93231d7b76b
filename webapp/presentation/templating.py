"""The Jinja environment, and the filters that put values into words."""

import json
import re
import time
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

import cc2
from cc2.compiler.escapes import spelt_out, spelt_out_lines
from cc2.compiler.prover import RUNGS
from cc2.compiler.semantics import show_concrete_call
from cc2.runtime.access import Role
from cc2.runtime.calls import Reviewer
from cc2.runtime.registry import generation_label
from cc2.runtime.wording import age, counted

from ..settings import CSRF_FIELD, MAX_REASON_CHARACTERS
from .exact_text import ExactTemplate, finalize, keeping_spaces
from .flow_diagram import pipeline_diagram, strategy_diagram
from .highlighting import highlight, highlight_source, highlight_text
from .links import link, source_link, thread_link
from .source_diff import side_by_side
from .trace_stepper import stepper

PACKAGE = Path(cc2.__file__).parent

_TONES = {
    word: tone
    for tone, words in {
        "good": "allow allowed admissible published passed live current completed returned approved ok applied added "
        "mounted lifted intact stricter",
        "warn": "escalate escalated waiting paused draining undecided unknown cancelling changed rewired rebuilt "
        "behind looser both warning stall goal liveness",
        "bad": "deny denied refused failed revoked lost timed_out rejected missing ambiguous mismatch removed broken "
        "error damaged unconfirmed",
        "info": "running queued settled woken interrupted",
    }.items()
    for word in words.split()
}


class PageReader(NamedTuple):
    """What a page's buttons and forms depend on, of the person who reads it."""

    role: Role
    reviewer: Reviewer
    csrf_token: str


# Set while a page is rendered, since imported macros cannot see the page's own variables.
PAGE_READER: ContextVar[PageReader] = ContextVar("cc2_page_reader")


def environment() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(PACKAGE / "templates"),
        autoescape=True,
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.template_class = ExactTemplate
    templates.globals.update(
        link=link,
        source_link=source_link,
        thread_link=thread_link,
        now=time.time,
        csrf=lambda: {"name": CSRF_FIELD, "value": PAGE_READER.get().csrf_token},
        may=lambda role: PAGE_READER.get().role.includes(Role(role)),
        reader=lambda: PAGE_READER.get().reviewer,
        max_reason=MAX_REASON_CHARACTERS,
        rungs=RUNGS,
        pipeline_diagram=pipeline_diagram,
        strategy_diagram=strategy_diagram,
        stepper=stepper,
        side_by_side=side_by_side,
    )
    templates.filters.update(
        age=lambda seconds: age(time.time() - seconds),
        call=_call,
        plain_call=show_concrete_call,
        code=lambda line: keeping_spaces(highlight_source(line)),
        counted=counted,
        generation=generation_label,
        iso=_iso,
        json=_json,
        json_block=_json_block,
        json_fits=lambda value, most: len(_json_start(value, most)) <= most,
        spelt_out=spelt_out,
        ticks=_ticks,
        tone=lambda word: _TONES.get(word, "quiet"),
        utc=lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC",
    )
    return templates


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _call(tool: str, arguments: Mapping[str, Any]) -> Markup:
    text = spelt_out(show_concrete_call(tool, arguments))
    return keeping_spaces(highlight(text if len(text) <= 300 else f"{text[:300]}…"))


def _json(value: Any, indent: int | None = None) -> str:
    """JSON that shows every character, and so is fit for an editor too."""
    return spelt_out_lines(json.dumps(value, ensure_ascii=False, indent=indent))


def _json_block(value: Any, most: int) -> Markup:
    text = _json_start(value, most, indent=2)
    rest = "\n… the rest is too long to show" if len(text) > most else ""
    return highlight_text(spelt_out_lines(text[:most]) + rest)


def _json_start(value: Any, most: int, indent: int | None = None) -> str:
    """The value as JSON, or a start of it that is longer than `most`. A large value is not written out whole."""
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False, indent=indent).iterencode(value):
        if len(text := text + piece) > most:
            break
    return text


def _ticks(message: str) -> Markup:
    """Renders what a message puts between backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(keeping_spaces(escape(message)))))
