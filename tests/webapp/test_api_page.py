"""The page that describes the API."""

import os
import re
import subprocess
from contextlib import closing

from playwright.sync_api import expect

from tests.webapp.desk import Desk
from tests.webapp.servers import TOKEN, Server

UNDERSTOOD = ("200", "202", "404", "409")


def test_a_route_shows_its_role_and_its_body_with_what_is_required(page):
    page.goto("/api")
    route = page.locator("#post_inbox_by_call_id_settle")
    expect(route).to_contain_text("Needs the role reviewer")
    body = route.locator("dl").first
    fields = dict(zip(body.locator("dt").all_inner_texts(), body.locator("dd").all_inner_texts(), strict=True))
    assert {name for name, about in fields.items() if "required" in about} == {"reason", "happened"}
    assert fields["happened"].startswith("true or false") and "expected_version" in fields


def test_every_example_is_a_request_that_the_server_understands(open_dashboard, tmp_path):
    with closing(Desk(tmp_path)) as desk:
        desk.agent("clerk")
        run = desk.start("clerk", 900)
        desk.agent("clerk", revision=2, limit=500)
        step = desk.waiting(run)
    with Server(desk.store) as server:
        command = [*server.process.args[:3], "keys", "add", "bot", "--role", "agent", "--agent", "clerk"]
        key = subprocess.run([*command, "--store", desk.store], check=True, capture_output=True, text=True).stdout
        page = open_dashboard(server)
        page.goto("/api")
        examples = page.locator("pre").all_text_contents()
        documented = sum(map(len, server.api.get("/api/openapi.json").json()["paths"].values()))
        variables = {"CC2_TOKEN": TOKEN, "CC2_AGENT_KEY": key.strip(), "NAME": "clerk", "IDEMPOTENCY_KEY": "k"}
        variables |= {"RUN_ID": run.id, "CALL_ID": step.id, "CERTIFICATE_ID": step.certificate}
        variables |= {"OLD": "1", "NEW": "2", "NUMBER": "1", "REVISION": "1", "FIGURE": "allowed"}
        answers = {}
        for example in examples:
            unset = dict.fromkeys(re.findall(r"\$(\w+)", example), "absent")
            script = f"{example} -s -w '\\n%{{http_code}}'"
            environment = {"PATH": os.environ["PATH"], **unset, **variables}
            ran = subprocess.run(["sh", "-c", script], env=environment, check=True, capture_output=True, text=True)
            answers.setdefault(example, ran.stdout.rpartition("\n"))
    assert len(answers) == documented
    assert ['"dry_run": true' in each for each in examples if re.search('/api/(erase|prune)"', each)] == [True, True]
    assert ['"tool": "refund"' in each for each in examples if '/revoke"' in each] == [True]
    assert step.id in answers[examples[0]][0]
    # One example may retire what the next would act on, and not every name here is real.
    assert {example: body for example, (body, _, status) in answers.items() if status not in UNDERSTOOD} == {}
    assert not [example for example, (body, _, _) in answers.items() if '"Not Found"' in body]
