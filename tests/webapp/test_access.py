"""Who is let in, and what a malformed request gets."""

import pytest

from tests.webapp.servers import TOKEN

PLACES = ["/", "/inbox", "/events", "/status", "/nowhere", "/static/base.css", "/metrics", "/api/runs"]
PLACES += ["/api/openapi.json", "/schema/openapi.json"]


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer wrong"}, {"authorization": "Bearer"}])
def test_without_the_token_only_the_health_check_answers(server, headers):
    with server.client(**headers) as client:
        assert {client.get(place).status_code for place in PLACES} == {401}
        assert client.get("/?token=wrong").status_code == client.get("/?token=").status_code == 401
        assert client.post("/api/playground", json={"source": ""}).status_code == 401
        assert client.get("/healthz").json() == {"status": "ok"}


def test_the_token_is_exchanged_for_a_cookie_of_this_port(server):
    with server.client() as client:
        answer = client.get(f"/runs?state=live&token={TOKEN}")
        assert (answer.status_code, answer.headers["location"]) == (303, "/runs?state=live")
        cookie = answer.headers["set-cookie"]
        assert cookie.startswith(f"cc2_session_{server.port}=") and "HttpOnly" in cookie and TOKEN not in cookie
        assert client.get("/runs").status_code == 200
        assert client.get(f"{server.url}//agents?token={TOKEN}").headers["location"] == "/agents"


def test_another_host_name_is_refused_even_with_the_token(server):
    assert server.api.get("/", headers={"host": "dashboard.example"}).status_code == 400
    assert server.api.get("/", headers={"host": f"localhost:{server.port}"}).status_code == 200


def test_a_cookie_without_the_csrf_token_changes_nothing(server, desk):
    agent = desk.agent()
    client, csrf = server.signed_in()
    for form in ({}, {"_csrf_token": "é"}):
        assert client.post(f"/agents/{agent}/retire", data={"reason": "why", **form}).status_code == 403
    assert client.post(f"/api/agents/{agent}/retire", json={"reason": "why"}).status_code == 403
    assert client.post(f"/agents/{agent}/retire", data={"reason": "why", **csrf}).status_code == 303
    again = client.post(f"/agents/{agent}/retire", data={"reason": "why", **csrf})
    assert again.status_code == 409 and "already retired" in again.text


def test_a_bad_form_comes_back_with_its_error(server, desk):
    agent = desk.agent()
    client, csrf = server.signed_in()
    for form, error in (({"reason": "  "}, "Give a reason"), ({"reason": "x", "expected_generation": "y"}, "int")):
        answer = client.post(f"/agents/{agent}/retire", data=form | csrf)
        assert answer.status_code == 400 and error in answer.text and "What will happen" in answer.text


@pytest.mark.parametrize("place", ["/", "/nowhere", "/api/runs", "/static/page.js"])
def test_the_content_policy_allows_no_inline_script_and_no_other_host(server, place):
    policy = server.api.get(place).headers["content-security-policy"]
    assert {source for rule in policy.split(";") for source in rule.split()[1:]} == {"'self'", "'none'"}


@pytest.mark.parametrize(
    "place",
    [
        *(f"/{page}/nothing" for page in ("runs", "agents", "coalitions", "generations", "certificates", "inbox")),
        *("/generations/999999", "/generations/0", "/generations/" + "9" * 30, "/scopes?path=/nothing"),
        *("/scopes?generation=999999", "/agents/nothing/retire", "/agents/nothing/diff?old=1&new=2"),
        *("/runs/nothing/cancel", "/generations/diff?old=1&new=999999", "/agents/%00", "/runs/%ED%A0%80"),
    ],
)
def test_an_unknown_name_is_not_found_as_a_page_and_as_json(server, place):
    page, data = (
        server.api.get(place),
        server.api.get(f"/api{place}" + "/preview" * place.endswith(("retire", "cancel"))),
    )
    assert (page.status_code, data.status_code) == (404, 404)
    assert "<h1>Not found" in page.text and data.json()["detail"]


def test_a_body_past_the_limit_is_refused(server):
    large = b"x" * 3_000_000
    assert server.api.post("/api/playground", content=large).status_code == 413
    assert server.api.post("/api/playground", content=iter([large])).status_code == 413
    assert server.api.post("/api/playground", json={"source": "#" * 300_000}).status_code == 413


@pytest.mark.parametrize("depth", [500, 100_000])
def test_deeply_nested_arguments_are_refused(server, desk, depth):
    run = desk.start(desk.agent(), 900)
    body = '{"reason": "why", "arguments": {"order": ' + "[" * depth + "]" * depth + "}}"
    assert server.api.post(f"/api/inbox/{desk.waiting(run).id}/approve", content=body).status_code == 400
    assert server.api.post(f"/api/runs/{run.id}/cancel", json={"reason": "tidying up"}).status_code == 200
