"""`cc2 replay` of the airline conversations ten times over, against once, as whole processes."""

import tempfile
from pathlib import Path

from .measure import CC2, report, run_process

ROOT = Path(__file__).parents[1]
TRANSCRIPTS = ROOT.parent / "shared" / "transcripts" / "airline.jsonl"


def write_copies(path: Path, copies: int, *, as_list: bool) -> None:
    """Line by line, since a child's peak memory starts from that of this process."""
    with path.open("w", encoding="utf-8") as file:
        file.write("[" * as_list)
        for copy in range(copies):
            with TRANSCRIPTS.open(encoding="utf-8") as lines:
                for number, line in enumerate(lines):
                    file.write(("," if copy or number else "") + line.strip() if as_list else line)
        file.write("]" * as_list)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "conversations"
        command = [*CC2, "replay", ROOT / "examples" / "airline", "--agent", "airline", "--transcripts", path, "--json"]
        for form, as_list in (("JSON Lines", False), ("one JSON list", True)):
            usages = []
            for copies in (1, 10):
                write_copies(path, copies, as_list=as_list)
                usages.append(run_process(command, rounds=2))
            once, tenfold = usages
            assert once.exit_code == tenfold.exit_code == 0
            detail = f"{tenfold.seconds:.1f} s against {once.seconds:.1f} s"
            report(f"time, 10 files / 1, as {form}", tenfold.seconds / once.seconds, "x", at_most=11, detail=detail)
            detail = f"{tenfold.megabytes:.0f} MB against {once.megabytes:.0f} MB"
            ratio = tenfold.megabytes / once.megabytes
            report(f"memory, 10 files / 1, as {form}", ratio, "x", at_most=1.05, detail=detail)


if __name__ == "__main__":
    main()
