"""Seeded programs like those of `generate.py`, in which steps can fail, many are fair, and the team has a budget."""

import random
import re

from tests.compiler.prover.generate import program_text


def retrying_text(seed, *, compose=None):
    """Every fact is known to a member of each coalition, so that none is hidden."""
    chance = random.Random(f"retries {seed}")
    compose = chance.random() < 0.2 if compose is None else compose
    text = program_text(seed, compose=compose)
    leaders = set(re.findall(r"agents: \[(:\w+)", text))
    text = re.sub(r"(?<=known_to: \[).*(?=\])", lambda told: ", ".join(sorted({*leaders, *told[0].split(", ")})), text)
    lines = []
    for line in text.splitlines():
        if line.startswith("  capability :t") and "may_set" not in line and chance.random() < 0.3:
            line = line.replace(" sets:", " may_set:")
        if line.startswith("  capability") and "may_" in line and chance.random() < 0.85:
            line += ", fair: true"
        lines.append(line)
        if line.startswith("coalition :team") and chance.random() < 0.55:
            cost, calls = f"cost: {chance.choice([0, 1, 2.1, 3, 4, 6, 9])}", f"calls: {chance.randint(1, 8)}"
            lines.append(f"  budget {chance.choice([cost, cost, calls, f'{cost}, {calls}'])}")
    return "\n".join(lines) + "\n"
