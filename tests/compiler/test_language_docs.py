from cc2.compiler.pipeline import compile_program
from cc2.compiler.source import Source
from tests.manual.pages import listings


def test_the_listings_of_the_language_page_check_and_pass_their_tests(cc2, tmp_path):
    for index, text in enumerate(listings("language.md", "elixir")):
        (tmp_path / f"{index}.cc2").write_text(text, "utf-8")
    assert cc2("check", "--strict", tmp_path).code == 0
    assert "1 passed, 0 failed" in cc2("test", tmp_path).out


def test_the_listing_of_the_values_page_passes_its_test(cc2, tmp_path):
    (text,) = listings("values.md", "elixir")
    (tmp_path / "values.cc2").write_text(text, "utf-8")
    assert cc2("check", "--strict", tmp_path).code == 0
    assert "1 passed, 0 failed" in cc2("test", tmp_path).out


def test_the_coalition_json_listing_is_admissible():
    declarations = listings("language.md", "elixir")[0].partition("coalition")[0]
    (document,) = listings("other-inputs.md", "json")
    assert compile_program([Source("a.cc2", declarations), Source("b.json", document)]).proofs["newsletter"].admissible
