import json
import re

import pytest

from tests.manual.pages import listings, page

TITLES = re.findall(r"^## (.*)", page("recipes.md"), re.MULTILINE)


@pytest.mark.parametrize("program", listings("recipes.md", "elixir"), ids=TITLES)
def test_a_recipe_checks_and_its_test_passes_and_fails_each_rule(cc2, tmp_path, program):
    (tmp_path / "recipe.cc2").write_text(program)
    checked = cc2("check", "--strict", tmp_path)
    assert checked.code == 0, checked.err
    report = json.loads(cc2("test", "--coverage", "--json", tmp_path).out)
    assert (report["passed"], report["uncovered"]) == (1, []), report
