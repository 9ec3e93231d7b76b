"""The laws of `&` and `|>`, on text that goes through the parser."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.programs import program

calls = st.sampled_from(["a()", "b()", "c()", "a(n: 1)", "a(n: true)", 'call(:"d-e")', "pair()", "none"])
sets = st.recursive(calls, lambda inner: st.builds("({} & {})".format, inner, inner), max_leaves=4)
stages = sets | st.sampled_from(["id", "chain()"])
pipelines = st.recursive(stages, lambda inner: st.builds("({} |> {})".format, inner, inner), max_leaves=3)
few = settings(max_examples=40)


def value(text):
    source = f"""
    pipeline :pair, a() & b()
    pipeline :chain, pair() |> c()
    agent :x do capability :a; capability :b; capability :c; capability :"d-e" end
    coalition :team, agents: :x do ensure true; compose {text} end
    """
    return program(source).coalitions["team"].compose


@few
@given(sets, sets, sets)
def test_join_is_associative_and_commutative(x, y, z):
    assert value(f"({x} & {y}) & {z}") == value(f"{x} & ({y} & {z})") == value(f"{z} & {x} & {y}")


@few
@given(sets)
def test_join_is_idempotent_with_identity_none(x):
    assert value(f"{x} & {x}") == value(x) == value(f"{x} & none") == value(f"none & {x}")


@few
@given(pipelines, pipelines, pipelines)
def test_chain_is_associative_and_keeps_every_stage_in_order(x, y, z):
    chained = value(f"({x} |> {y}) |> {z}")
    assert chained == value(f"{x} |> ({y} |> {z})")
    assert chained.stages == value(x).stages + value(y).stages + value(z).stages


@few
@given(pipelines)
def test_chain_has_identity_id(x):
    assert value(f"{x} |> id") == value(x) == value(f"id |> {x}")


def test_join_binds_tighter_and_tells_calls_apart():
    assert [len(stage) for stage in value("a(n: 1) & a(n: true) |> b() & c() & pair()").stages] == [2, 3]
