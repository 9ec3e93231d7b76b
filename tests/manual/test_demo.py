import json
import signal
import subprocess
import sys
import urllib.request


def test_the_demo_stages_its_runs_and_stops_cleanly(cc2, tmp_path):
    store = tmp_path / "demo.db"
    command = [sys.executable, "-m", "cc2", "demo", "--port", "0", "--store", store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            address = next(line.split()[1] for line in demo.stdout if line.startswith("Dashboard:"))
            browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor)
            assert "gen_0002" in browser.open(address).read().decode()
            runs = json.loads(cc2("runs", "--json", "--agent", "support", "--store", store).out)["runs"]
            staged = {("1", "running"), ("2", "completed"), ("2", "failed"), ("2", "paused")}
            assert {(run["revision"], run["state"]) for run in runs} >= staged
            (guard,) = (run["id"] for run in runs if run["runtime"] == "cc2.guard")
            steps = json.loads(cc2("runs", guard, "--json", "--store", store).out)["steps"]
            assert [step["state"] for step in steps] == ["returned", "returned", "denied", "returned", "waiting"]
            chat = json.load(browser.open(address.partition("?")[0].rstrip("/") + "/api/threads/web-chat"))
            assert [len(each["decisions"]) for each in chat["entries"]["items"] if each["step"]] == [0, 0, 0, 3, 0]
            (led,) = json.loads(cc2("runs", "--json", "--agent", "release_train", "--store", store).out)["runs"]
            assert (led["state"], led["generation_id"], sorted(led["members"])) == (
                "paused",
                "gen_0002",
                ["lead", "night_shift"],
            )
        finally:
            demo.send_signal(signal.SIGINT)
        assert (demo.wait(timeout=60), demo.stderr.read()) == (0, "")
    assert cc2("audit", "verify", "--replay", "--store", store).code == 0
    again = cc2("demo", "--store", store)
    assert (again.code, "in use" in again.err) == (1, True)
