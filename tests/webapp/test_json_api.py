"""The JSON API, by example and by schemathesis, on both databases."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from cc2.runtime.store import Store, certificates
from tests.webapp.desk import Desk
from tests.webapp.servers import TOKEN, Server

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_of_racing_answers_one_counts(server, desk):
    agent = desk.agent()
    run = desk.start(agent, 900)
    (item,) = [item for item in server.api.get("/api/inbox?limit=500").json()["items"] if item["run"]["id"] == run.id]
    assert item["rules"][0]["source"]["lit"] == 9 and not {"kept", "notes"} & item["step"].keys()
    body = {"reason": "fine", "reviewer": "ada", "arguments": {"order": agent, "amount": 300}}
    with ThreadPoolExecutor(4) as pool:
        address = f"/api/inbox/{item['step']['id']}/approve"
        answers = list(pool.map(lambda _: server.api.post(address, json=body), range(4)))
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409]
    done = next(answer.json() for answer in answers if answer.is_success)
    assert server.api.get(f"/api/certificates/{done['certificate']}").json()["event"]["data"]["reviewer"] == "ada"
    desk.ended(run)
    assert desk.paid(agent) == [300]


def test_a_preview_gives_what_makes_a_stale_action_fail(server, desk):
    agent = desk.agent()
    address = f"/api/agents/{agent}/retire"
    expected = server.api.get(f"{address}/preview").json()["expected"]
    desk.agent(agent, revision=2, limit=5)
    assert server.api.post(address, json={"reason": "old", **expected}).status_code == 409
    assert server.api.post(address, json={"reason": "typo", "expected": 1}).status_code == 400
    assert server.api.post(
        address, json={"reason": "new", **server.api.get(f"{address}/preview").json()["expected"]}
    ).is_success


def test_following_the_cursor_gives_each_run_once(server, desk):
    agent = desk.agent()
    started = [desk.start(agent, amount).id for amount in range(1, 6)]
    seen, cursor = [], {}
    while cursor.get("before", True):
        page = server.api.get("/api/runs", params={"agent": agent, "limit": 2, **cursor}).json()
        seen += [run["id"] for run in page["items"]]
        cursor = {"before": page["next"]}
    assert seen == started[::-1]


def test_metrics_count_requests_by_route_and_report_the_store(server, desk):
    agent = desk.agent()
    generation = server.api.get("/api/overview").json()["generation"]["number"]
    server.api.get(f"/agents/{agent}")
    metrics = server.api.get("/metrics").text
    assert f"\ncc2_generation {generation}.0" in metrics
    assert 'path="/agents/{name}"' in metrics and agent not in metrics


def test_generated_requests_get_only_the_documented_answers(store_url, tmp_path):
    with closing(Desk(tmp_path, store_url)) as desk:
        desk.publish("team.cc2", (EXAMPLES.parent / "templates/playground.cc2").read_text())
        desk.agent("clerk")
        run = desk.start("clerk", 900)
        desk.agent("clerk", revision=2, limit=500)
        step = desk.waiting(run)
    # Half of the names are real, so that the fuzzer gets past "not found".
    real = {"name": ["clerk", "newsletter"], "run_id": [run.id], "call_id": [step.id], "number": ["2"]}
    real |= {"certificate_id": [step.certificate], "old": ["1"], "new": ["2", "1"], "revision": ["1"]}
    settings = [f"[dictionaries.{name}]\nvalues = {json.dumps(values)}" for name, values in real.items()]
    settings += ["[parameters]", *(f'{name} = {{ dictionary = "{name}", probability = 0.7 }}' for name in real)]
    (tmp_path / "schemathesis.toml").write_text("\n".join(settings))
    with Server(store_url) as server:
        options = "--phases fuzzing --max-examples 5 --seed 1 --generation-database none --no-color"
        # Much that fits the schema is rightly refused, such as a state that no run can have.
        options += " --exclude-checks positive_data_acceptance"
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/api/openapi.json"]
        command += ["--header", f"Authorization: Bearer {TOKEN}", *options.split()]
        fuzzed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert fuzzed.returncode == 0, fuzzed.stdout[-6000:] + fuzzed.stderr
        for place in ("", "inbox", "runs", "certificates?q=refund", "agents", "coalitions", "scopes", "generations"):
            assert server.api.get(f"/{place}").status_code == 200
        assert server.api.get("/playground").status_code == 200


def test_the_download_of_a_large_event_comes_in_parts(tmp_path):
    with Store.open(tmp_path / "store.db") as store, store.write() as tx:
        issued = certificates.append(tx, kind="note", outcome="recorded", sentence="long", data={"text": "語" * 30_000})
    with Server(tmp_path / "store.db") as server:
        download = server.api.get(f"/certificates/{issued.id}/event")
    lines = download.text.splitlines()
    assert max(map(len, lines)) < 64 * 1024 and ".jsonl" in download.headers["content-disposition"]
    assert json.loads("".join(json.loads(line)["data"]["text"] for line in lines[1:]))["data"]["text"] == "語" * 30_000
