"""Damaged programs give errors, never an exception. `CC2_FUZZ_ROUNDS` makes the run longer."""

import json
import os
from random import Random

import pytest

from cc2.compiler.model import codec
from cc2.compiler.model.plans import Program
from cc2.compiler.pipeline import analyze
from cc2.compiler.rendering import diagnostic_json, github_annotation, render_diagnostics
from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan
from cc2.compiler.source import Source
from tests.compiler.inputs.test_other_inputs import AGENT, COALITION, CONTRACT_FILES, CREW
from tests.compiler.mutations import SEEDS, mutated

ROUNDS = int(os.environ.get("CC2_FUZZ_ROUNDS", "400"))


@pytest.mark.parametrize(
    ("path", "seeds", "beside"),
    [
        ("a.cc2", SEEDS, []),
        ("a.json", [COALITION], [Source("crew.cc2", CREW)]),
        ("a.json", [json.dumps(AGENT, indent=1)], CONTRACT_FILES),
        ("a.json", [CONTRACT_FILES[0].text], [CONTRACT_FILES[1], Source("agent.json", json.dumps(AGENT))]),
    ],
    ids=["cc2", "coalition", "ampersand", "contract"],
)
def test_a_damaged_file_is_refused_with_a_place_or_is_whole(path, seeds, beside):
    outcomes = set()
    for seed in range(ROUNDS):
        random = Random(seed)
        source = Source(path, mutated(random.choice(seeds), random))
        compilation = analyze([source, *beside])
        outcomes.add(compilation.ok)
        for found in compilation.diagnostics:
            assert found.span.file != path or 1 <= found.span.line <= source.text.count("\n") + 1, seed
            assert found.hint, seed
            assert github_annotation(found).count("\n") == 0
            json.dumps(diagnostic_json(found))
        render_diagnostics(compilation.diagnostics, [source]).encode()
        if checked := compilation.program:
            stored = json.dumps(codec.encode(checked), ensure_ascii=False).encode()
            assert b'"prose", "text": ""' not in stored, f"seed {seed} left a fault unreported"
            assert codec.decode(Program, json.loads(stored)) == checked
            for name in checked.agents:
                build_verdict_plan(checked, name)
    assert outcomes == {True, False}
