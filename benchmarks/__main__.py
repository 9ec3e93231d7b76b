"""Runs the named benchmarks, or all of them, each in a process of its own."""

import subprocess
import sys

ALL = (
    "compiler",
    "prover",
    "hidden",
    "choosing",
    "meaning",
    "gate",
    "history",
    "invoke",
    "composition",
    "chat",
    "calls",
    "guard",
    "gateway",
    "limits",
    "erasing",
    "distance",
    "blocking",
    "store",
    "dashboard",
    "editor",
    "replay",
)

codes = []
for name in sys.argv[1:] or ALL:
    print(f"\n# {name}", flush=True)
    codes.append(subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode)
sys.exit(any(codes))
