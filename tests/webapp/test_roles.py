"""Keys, the role that each route and button needs, and sign-in by a proxy."""

import json
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from cc2.runtime.access import Role
from cc2.runtime.operations import keys
from cc2.runtime.store import Store
from cc2.webapp.app import create_app
from cc2.webapp.dashboard import Dashboard
from cc2.webapp.settings import Settings
from tests.support.mcp_servers import free_port
from tests.webapp.servers import TOKEN, Server

PEOPLE = ["viewer", "reviewer", "operator"]
OPERATORS_WORDS = "retire|rollback|revoke|lift|cancel|resume|erase|prune"


@pytest.fixture(scope="module")
def key_of(desk):
    with Store.open(desk.store) as store:
        return {
            role: keys.add(store, f"a {role}", Role(role), agent="nothing" if role == "agent" else None)
            for role in [*PEOPLE, "agent"]
        }


def routes():
    with Store.in_memory() as store:
        app = create_app(Dashboard(store, Settings(token="")))._app
    for route in app.routes:
        for method in route.methods - {"OPTIONS", "HEAD"}:
            if route.path != "/healthz":
                yield method, re.sub(r"\{.*?\}", "nothing", route.path)


def allowed_roles(method, path):
    """Worked out from the address alone, so that a new route must say here who it is for."""
    if path.startswith("/api/calls") or (method, path) == ("POST", "/api/runs"):
        return ["agent"]
    if re.fullmatch(f".*/({OPERATORS_WORDS})", path):
        return PEOPLE[2:]
    if method == "POST" and "/inbox/" in path:
        return PEOPLE[1:]
    assert method == "GET" or path.endswith(("/playground", "/playground/try", "/sign-out", "/chain")), (
        f"who may {method} {path}?"
    )
    return PEOPLE


@pytest.mark.parametrize("role", [*PEOPLE, "agent"])
def test_every_route_checks_the_role(server, key_of, role):
    with server.client(authorization=f"Bearer {key_of[role]}") as client:
        for method, path in routes():
            with client.stream(method, path) as answer:
                assert (answer.status_code not in (401, 403)) == (role in allowed_roles(method, path)), (method, path)


@pytest.mark.parametrize("role", PEOPLE)
def test_a_page_shows_only_the_buttons_of_its_role(server, desk, key_of, role):
    agent = desk.agent()
    run = desk.start(agent, 500)
    with server.client(authorization=f"Bearer {key_of[role]}") as client:
        pages = "".join(
            client.get(place).text for place in (f"/agents/{agent}", f"/runs/{run.id}", "/threads", "/inbox")
        )
    assert bool(re.search(f'href="[^"]*/({OPERATORS_WORDS})', pages)) == (role == "operator")
    assert ('value="approve"' in pages) == (role != "viewer")


def test_a_key_names_its_holder_and_its_sessions_end_with_it(cc2, server, desk):
    added = cc2("keys", "add", "Zoë", "--role", "operator", "--group", "finance", "--store", desk.store)
    [key], agent = added.out.splitlines(), desk.agent()
    assert cc2("keys", "add", "ZOË", "--role", "viewer", "--store", desk.store).code == 1
    # In another process, since closing a file here would drop the locks that the desk's own connections hold on it.
    assert key[-48:].encode() not in subprocess.check_output(["cat", *Path(desk.store).parent.glob("*.db*")])

    with server.client(authorization=f"Bearer {key}") as api, server.client() as browser:
        answer = api.post(f"/api/agents/{agent}/revoke", json={"reason": "why", "reviewer": "someone else"})
        assert "by Zoë:" in answer.json()["sentence"]
        assert key not in browser.post("/sign-in", data={"token": key}).headers["set-cookie"]
        _, tokens_form = server.signed_in()
        assert browser.post(f"/agents/{agent}/lift", data={"reason": "why", **tokens_form}).status_code == 403
        assert browser.get("/runs").status_code == 200

        assert cc2("keys", "revoke", "zoë", "--store", desk.store).code == 0
        assert browser.get("/runs").status_code == api.get("/api/runs").status_code == 401
    listed = json.loads(cc2("keys", "list", "--json", "--store", desk.store).out)["keys"]
    assert [(each["groups"], each["state"]) for each in listed if each["name"] == "Zoë"] == [(["finance"], "revoked")]


def test_an_expired_or_altered_key_is_refused(server, desk, key_of):
    with Store.open(desk.store) as store:
        expired = keys.add(store, "brief", Role.VIEWER, lasts_seconds=0)
    for key in (expired, key_of["viewer"][:-48] + "0" * 48):
        assert server.api.get("/api/runs", headers={"authorization": f"Bearer {key}"}).status_code == 401


@pytest.mark.parametrize(
    "options",
    ["--role agent", "--role viewer --agent a", "--role agent --agent a --group g", "--role viewer --expires soon"],
)
def test_a_key_that_makes_no_sense_is_refused(cc2, desk, options):
    result = cc2("keys", "add", "odd", *options.split(), "--store", desk.store)
    assert (result.code, result.out) == (2, "")


def test_signing_in_keeps_the_address_and_a_wrong_key_leaves_it(server, key_of, open_dashboard):
    page = open_dashboard(server)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto("/runs?state=live&token=wrong")
    for wrong, words in ((None, "not the token"), (key_of["agent"], "an agent's key")):
        if wrong:
            page.get_by_label("Token or key").fill(wrong)
            page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(page).to_have_url("/runs?state=live")
    page.get_by_label("Token or key").fill(key_of["viewer"])
    page.keyboard.press("Enter")
    expect(page.locator(".visitor")).to_contain_text("a viewer, viewer")
    expect(page).to_have_url("/runs?state=live")


@pytest.mark.parametrize("address", ["//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example"])
def test_signing_in_leads_to_no_other_site(server, address):
    with server.client() as client:
        answer = client.post("/sign-in", data={"token": TOKEN, "next": address})
    assert re.match(r"/[^/\\]", answer.headers["location"])


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    map $remote_user $groups { vi "staff"; rita "staff, finance"; otto "platform,staff"; default ""; }
    server {
        listen 127.0.0.1:%d;
        auth_basic "cc2"; auth_basic_user_file people;
        %s
    }
}
"""


@pytest.fixture
def proxied(desk):
    """The address of nginx, set up as the manual says, and the server behind it."""
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        pytest.skip("nginx is not installed")
    manual = (Path(__file__).parents[2] / "docs/access.md").read_text()
    options = re.search(r"--identity-header.*?platform", manual, re.S)[0].replace("\\", "").split()
    with Server(desk.store, *options) as server, tempfile.TemporaryDirectory() as folder:
        location = re.search(r"```nginx(.*?)```", manual, re.S)[1]
        location = location.replace("8722", str(server.port)).replace("THE_TOKEN", TOKEN)
        Path(folder, "nginx.conf").write_text(NGINX % (port := free_port(), location))
        Path(folder, "people").write_text(
            "".join(f"{name}:{{PLAIN}}pass\n" for name in ("vi", "rita", "otto", "guest"))
        )
        with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            try:
                yield f"http://127.0.0.1:{port}", server
            finally:
                process.terminate()


def test_behind_nginx_a_persons_groups_give_their_role(proxied, desk):
    (address, server), agent = proxied, desk.agent()
    forged = {"x-forwarded-user": "otto", "x-forwarded-groups": "platform"}

    def post(person, path, **headers):
        options = {"auth": (person, "pass"), "headers": headers, "trust_env": False}
        return httpx.post(f"{address}/api/{path}", json={"reason": "why"}, **options)

    call = desk.waiting(desk.start(agent, 500)).id
    assert httpx.get(f"{address}/runs", auth=("guest", "pass"), headers=forged, trust_env=False).status_code == 403
    assert post("vi", f"inbox/{call}/deny", **forged).status_code == 403
    assert "rita" in post("rita", f"inbox/{call}/deny").json()["sentence"]
    assert post("rita", f"agents/{agent}/revoke").status_code == 403
    assert post("otto", f"agents/{agent}/revoke", origin="https://elsewhere.example").status_code == 403
    assert "by otto:" in post("otto", f"agents/{agent}/revoke").json()["sentence"]
    with server.client(**forged) as direct:
        assert direct.get("/api/runs").status_code == 401
