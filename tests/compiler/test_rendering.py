from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.rendering import github_annotation, render_diagnostics
from cc2.compiler.source import Source, Span


def rendered(line, column, end_column, **options):
    found = Diagnostic("error", "code", "message", Span("a.cc2", 1, column, 1, end_column))
    return render_diagnostics([found], [Source("a.cc2", line)], **options).split("\n")


def test_marks_line_up_under_tabs_and_wide_and_combining_characters():
    assert rendered("\t完e\u0301 了x", 6, 8)[2:] == ["   1 |     完e\u0301 了x", "     |         ^^^"]


def test_a_long_line_is_shown_around_the_fault():
    *_, line, marks = rendered("a" * 5_000 + "XY" + "b" * 5_000, 5_001, 5_003)
    assert len(line) < 200
    assert line.index("XY") == marks.index("^^")


def test_users_text_cannot_steer_the_terminal():
    hostile = "\x1b[2J\x07\x9b\u202e"
    found = Diagnostic("error", "code", f"{hostile}\n", Span(hostile, 1), hint=hostile, notes=(hostile,))
    text = render_diagnostics([found], [Source(hostile, hostile)])
    assert text.count("\\u001b[2J\\u0007\\u009b\\u202e") == 5
    assert all(line.isprintable() for line in text.split("\n"))


def test_colour_is_only_added_when_asked_for():
    assert rendered("a", 1, 2)[0] == "error: message"
    assert rendered("a", 1, 2, color=True)[0].startswith("\x1b[1;31merror")


def test_github_annotations_are_escaped():
    found = Diagnostic("warning", "code", "100%\n::error::x", Span("a,b:c.cc2", 2, 3, 2, 5), hint="fix")
    assert github_annotation(found) == (
        "::warning file=a%2Cb%3Ac.cc2,line=2,endLine=2,col=3,endColumn=5,title=cc2 code"
        "::100%25\\u000a::error::x%0Ahint: fix"
    )
