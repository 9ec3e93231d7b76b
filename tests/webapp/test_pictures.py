"""Highlighting, the side-by-side diff and the diagrams' layout."""

import re
from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st
from markupsafe import Markup

from cc2.compiler.prover.results import Move, Trace
from cc2.runtime.views.excerpts import Excerpt
from cc2.webapp.presentation.flow_diagram import pipeline_diagram, strategy_diagram
from cc2.webapp.presentation.highlighting import highlight
from cc2.webapp.presentation.source_diff import side_by_side
from cc2.webapp.presentation.trace_stepper import stepper

KINDS = ("comment", "atom", "key", "string", "number", "operator", "call", "keyword")
LINE = st.text(alphabet='ab1 :"\\#<>&|(é', max_size=30)


def text_of(html):
    for tag in ("</span>", "<mark>", "</mark>", *(f'<span class="t-{kind}">' for kind in KINDS)):
        html = str(html).replace(tag, "")
    assert "<" not in html
    return Markup(html).unescape()


def excerpt(lines, first=1):
    return Excerpt(path="a.cc2", digest="", first_line=first, lines=lines)


def apart(diagram):
    return all(
        abs(a.x - b.x) >= diagram.box_width or abs(a.y - b.y) >= diagram.box_height
        for a, b in combinations(diagram.boxes, 2)
    )


@given(LINE, st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=3))
def test_highlighting_keeps_every_character_and_lets_no_markup_through(line, marked):
    assert text_of(highlight(line, marked)) == line


def test_words_inside_strings_and_fields_are_not_keywords():
    html = highlight('hard args.end == "do # x", on: :é # end')
    assert html.count("t-keyword") == 1
    for piece in ('"t-string">&#34;do # x&#34;<', '"t-key">on:<', '"t-atom">:é<', '"t-comment"># end<'):
        assert piece in html


def test_the_operators_of_values_are_highlighted():
    html = highlight("all(x <- a[] ++ b, negate * 2 <-1)")
    assert re.findall('"t-operator">(.*?)<', html) == ["&lt;-", "++", "*", "&lt;", "-"]


@given(st.lists(LINE, max_size=12), st.lists(LINE, max_size=12))
def test_each_side_of_a_diff_is_its_text_with_its_line_numbers(old, new):
    rows = side_by_side(excerpt(old, 5), excerpt(new))
    assert [(row.old.number, text_of(row.old.html)) for row in rows if row.old] == list(enumerate(old, 5))
    assert [(row.new.number, text_of(row.new.html)) for row in rows if row.new] == list(enumerate(new, 1))
    assert any(row.changed for row in rows) == (old != new)


def test_a_long_unchanged_stretch_is_folded():
    same = [f"line {number}" for number in range(100)]
    rows = side_by_side(excerpt(["a", *same, "b"]), excerpt(["c", *same, "d"]))
    assert (len(rows), sum(row.folded for row in rows)) == (11, 92)


@given(st.lists(st.lists(st.text(min_size=1, max_size=60), min_size=1, max_size=4), min_size=1, max_size=12))
def test_a_pipeline_has_a_box_for_each_step_and_none_overlap(stages):
    diagram = pipeline_diagram(stages, {})
    assert len(diagram.boxes) == sum(map(len, stages)) and apart(diagram)


def test_plays_share_boxes_until_they_part():
    build, ship = Move(actor="dev", task="build"), Move(actor="ops", task="ship")
    evict = Move(actor="cache", task="evict", opposing=True)
    plays = [Trace(start={}, moves=moves) for moves in ((build, ship), (build, evict, build, ship), (build, ship))]
    diagram = strategy_diagram(plays)
    assert [box.kind for box in diagram.boxes] == ["start", "step", "step", "goal", "opposing", "step", "step", "goal"]
    assert len(diagram.arrows) == 7 and apart(diagram)


def test_a_fact_flips_only_when_its_value_changes():
    moves = tuple(Move(actor="a", task="t", changes={"lit": value}) for value in (True, True, False))
    facts = stepper(Trace(start={"idle": True, "lit": False}, moves=moves), "trace").facts
    assert [(fact.name, fact.flips) for fact in facts] == [("lit", (1, 3)), ("idle", ())]
