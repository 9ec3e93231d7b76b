import json

import pytest
import typer
from typer.testing import CliRunner

from cc2.cli.commands.authoring.govern import govern

REQUEST = {
    "req": {"beta_min": 0.8},
    "norms": [{"id": "no-pii", "modality": "forbidden", "condition": {"truthy": "pii"}}],
    "options": [{"id": "full", "utility": 9, "ctx": {"pii": True}}, {"id": "résumé", "utility": 4}],
}
UNMET_DUTY = {"norms": [{"id": "n", "modality": "obligatory"}], "options": [{"id": "o", "value": {"beta": 0.1}}]}


def run(*arguments, stdin=None):
    app = typer.Typer()
    app.command()(govern)
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def with_option(text):
    return f'{{"options": [{{"id": "o", {text}}}]}}'


def with_norm(text):
    return f'{{"options": [], "norms": [{{"id": "n", {text}}}]}}'


def with_condition(text):
    return with_norm(f'"modality": "forbidden", "condition": {text}')


@pytest.mark.parametrize("arguments", [(), ("-",)])
def test_reads_standard_input(arguments):
    result = run(*arguments, stdin=json.dumps(REQUEST))
    assert (result.exit_code, json.loads(result.stdout)["decision"]) == (0, "résumé")


def test_reads_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "request.json"
    path.write_text(json.dumps(REQUEST, indent=2, ensure_ascii=False), encoding="utf-8-sig", newline="\r\n")
    assert json.loads(run(path).stdout)["decision"] == "résumé"


@pytest.mark.parametrize(("changes", "exit_code"), [({}, 0), ({"options": REQUEST["options"][:1]}, 1), (UNMET_DUTY, 3)])
def test_quiet_drops_the_summary_and_nothing_else(changes, exit_code):
    loud, quiet = (run(*flags, stdin=json.dumps(REQUEST | changes)) for flags in ([], ["--quiet"]))
    assert loud.exit_code == quiet.exit_code == exit_code
    assert (quiet.stdout, quiet.stderr) == (loud.stdout, "")
    assert loud.stderr.strip() == json.loads(quiet.stdout)["note"]


@pytest.mark.parametrize(
    ("condition", "decision"),
    [(True, None), (None, None), (False, "o"), ({"not": True}, "o"), ({"any": [False, True]}, None)],
)
def test_a_condition_may_be_a_constant(condition, decision):
    request = {"options": [{"id": "o"}], "norms": [{"id": "n", "modality": "forbidden", "condition": condition}]}
    assert json.loads(run(stdin=json.dumps(request)).stdout)["decision"] == decision


def test_a_lone_surrogate_is_printed_as_an_escape():
    assert json.loads(run(stdin='{"options": [{"id": "\\ud800"}]}').stdout)["decision"] == "\ud800"


BAD_INPUTS = [
    ("", "line 1, column 1: not valid JSON: Expecting value (found the end of the input)"),
    ("// draft\n{}", "(found '// draft')"),
    ('{\n"options": [,]}', "line 2, column 13: not valid JSON"),
    (b'\xef\xbb\xbf{\n\n"\xe9"}', "line 3: not UTF-8"),
    ("{}".encode("utf-16"), "line 1: not UTF-8"),
    ("[]", "top level: expected an object, found a list"),
    ("{}", 'top level: "options" is missing'),
    ('{"options": [], "norm": []}', 'norm: unknown field; did you mean "norms"?'),
    ('{"options": [], "req": {"beta_mn": 1}}', 'req.beta_mn: unknown field; did you mean "beta_min"?'),
    ('{"options": [], "semiring": "boolean"}', 'semiring: unknown value "boolean"'),
    ('{"options": [], "norms": [], "norms": []}', '"norms" appears twice'),
    ('{"options": [{"id": "o"}, {"id": "o"}]}', 'options[1].id: "o" is already the id of options[0]'),
    ('{"options": [{"id": ""}]}', "options[0].id: an id cannot be empty"),
    (with_option('"utility": "9"'), "options[0].utility: expected a number, found a string"),
    (with_option('"utility": true'), "options[0].utility: expected a number, found true or false"),
    (with_option('"utility": NaN'), "options[0].utility: not a finite number"),
    (with_option('"ctx": {"x": [1e999]}'), "options[0].ctx.x[0]: not a finite number"),
    (with_option(f'"utility": {"9" * 5000}'), "options[0].utility: not a finite number"),
    (with_option('"value": {"beta": null}'), "options[0].value.beta: expected a number, found null"),
    (with_option('"value": {"beta": 80}'), "options[0].value.beta: 80 is not between 0 and 1"),
    (with_option('"value": {"pi": "think"}'), "options[0].value.pi: unknown value"),
    (with_norm('"priority": 1'), 'norms[0]: "modality" is missing'),
    (with_norm('"modality": "forbiden"'), 'norms[0].modality: unknown value "forbiden"; did you mean "forbidden"?'),
    (with_norm('"modality": "forbidden"}, {"id": "n", "modality": "permitted"'), 'norms[1].id: "n" is already'),
    (with_condition('{"field": "x", "regex": "a"}'), "norms[0].condition.regex: unknown field"),
    (with_condition('{"any": [{}]}'), "norms[0].condition.any[0]: needs exactly one of"),
    (with_condition('{"field": "x", "gt": 1, "lt": 5}'), "norms[0].condition: needs exactly one of"),
    (with_condition('{"eq": 1}'), '"eq" needs a "field"'),
    (with_condition('{"field": "x", "truthy": "y"}'), '"truthy" takes no "field"'),
    (with_condition('{"field": "x", "eq": [1]}'), "norms[0].condition.eq: cannot compare with a list"),
    (with_condition('{"not": ' * 200 + "{}" + "}" * 200), "norms[0].condition.not.not"),
    ('{"note": "[[",\n"options": ' + "[" * 100_000, "line 2: nested more than 100 deep"),
]


@pytest.mark.parametrize(("text", "complaint"), BAD_INPUTS, ids=[complaint for _, complaint in BAD_INPUTS])
def test_bad_input_is_named_and_exits_2(text, complaint):
    result = run("--quiet", stdin=text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr


@pytest.mark.parametrize("name", ["absent.json", "."])
def test_an_unreadable_path_exits_2(tmp_path, name):
    result = run(tmp_path / name)
    assert result.exit_code == 2
    assert f"{tmp_path / name}: cannot be read" in result.stderr
