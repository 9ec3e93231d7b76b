import pytest

from cc2.arith.wire import judge


def forbidding(condition, context):
    norms = [{"id": "ban", "modality": "forbidden", "condition": condition}]
    return judge({"norms": norms, "options": [{"id": "o", "ctx": context}]})[0]


@pytest.mark.parametrize(
    ("condition", "context", "holds"),
    [
        ({"field": "x", "eq": 1}, {"x": 1.0}, True),
        ({"field": "x", "eq": 1}, {"x": True}, False),
        ({"field": "x", "eq": 1}, {"x": "1"}, False),
        ({"field": "x", "in": [False, "a"]}, {"x": 0}, False),
        ({"field": "x", "eq": None}, {"x": None}, True),
        ({"field": "x", "eq": None}, {}, False),
        ({"field": "x", "ne": None}, {}, True),
        ({"field": "x", "lt": 2}, {"x": 2}, False),
        ({"field": "x", "lte": 2}, {"x": 2}, True),
        ({"field": "x", "gt": 2}, {"x": 3}, True),
        ({"field": "x", "gte": 2}, {"x": 1}, False),
        ({"field": "user.role", "eq": "guest"}, {"user": {"role": "guest"}}, True),
        ({"field": "user.role", "eq": "guest"}, {"user.role": "guest"}, True),
        ({"field": "user.role", "eq": "guest"}, {"user": "guest"}, False),
        ({"truthy": "x"}, {"x": []}, True),
        ({"truthy": "x"}, {"x": 0.0}, False),
        ({"truthy": "_x"}, {"_x": 1}, True),
        ({"all": []}, {}, True),
        ({"any": []}, {}, False),
        ({"all": [{"truthy": "x"}, {"field": "x", "gt": 1}]}, {}, False),
    ],
)
def test_conditions(condition, context, holds):
    certificate = forbidding(condition, context)
    assert (certificate["decision"] is None) == holds
    assert all(veto["overridable"] for veto in certificate["deonticallyVetoed"])


@pytest.mark.parametrize("context", [{}, {"cost": "900"}, {"cost": None}, {"cost": True}])
@pytest.mark.parametrize("condition", [{"field": "cost", "gt": 100}, {"not": {"field": "cost", "gt": 100}}])
def test_ordering_what_is_not_a_number_denies(condition, context):
    [veto] = forbidding(condition, context)["deonticallyVetoed"]
    assert (veto["by"], veto["overridable"]) == (["ban"], False)
    assert "cost is" in veto["why"]


@pytest.mark.parametrize(("best", "next_best", "margin"), [(0.3, 0.1, 0.2), (0.0625, 0, 0.063), (1e308, -1e308, None)])
def test_the_margin_has_three_places(best, next_best, margin):
    certificate, _ = judge({"options": [{"id": "a", "utility": best}, {"id": "b", "utility": next_best}]})
    assert certificate["margin"] == margin


def test_remarks_are_ignored():
    certificate, _ = judge({"$schema": "x", "_origin": {}, "options": [{"id": "o", "description": "the only one"}]})
    assert certificate["decision"] == "o"
