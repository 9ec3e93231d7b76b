"""The long form: `make faults`, or `make faults ARGS="--kills 1000 --seed 7 --on sqlite"`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from tests.production.faults import checks, conversations, drills, hosts, limit_race, mcp_restarts, storm

STORMS = {"postgresql": storm.on_postgresql, "sqlite": storm.on_sqlite}


def survives(database, kills, seed):
    folder = Path(tempfile.mkdtemp(prefix="cc2-faults-"))
    print(f"{database}: {kills} kills, seed {seed}", flush=True)
    with STORMS[database](folder, kills=kills, seed=seed) as store:
        after = checks.Aftermath.read(store, folder)
        found, counts = checks.faults(after), checks.coverage(after)
    found |= drills.faults(database, folder) | conversations.faults(database, folder)
    found |= mcp_restarts.faults(database, folder)
    forked = hosts.endure(database, folder / "hosts", rounds=max(1, kills // 20), seed=seed)
    found, counts = found | hosts.faults(forked), counts | hosts.coverage(forked)
    found["kills landed inside calls and changes"] = [
        what for what, count in counts.items() if "cut off" in what and not count
    ]
    for what, count in counts.items():
        print(f"{count:>8}  {what}")
    for check, faults in found.items():
        print(f"{'FAILED' if faults else 'ok':>8}  {check}", *faults[:10], sep="\n            ", flush=True)
    if any(found.values()):
        print(f"The ledger, the journal and the workers' log are in {folder}")
        return False
    shutil.rmtree(folder)
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Kill workers, changes and the database, then check the promises.")
    parser.add_argument("--kills", type=int, default=200, help="of workers, and as many of changes, on each database")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--on", choices=STORMS, help="only this database")
    options = parser.parse_args()
    results = [survives(database, options.kills, options.seed) for database in STORMS if options.on in (None, database)]
    if options.on != "sqlite":
        results.append(limit_race.holds(max(1, options.kills // 2), options.seed))
    sys.exit(not all(results))
