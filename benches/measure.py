"""What `compare` and `live` share: the binary, a process's costs, and the table of results."""

import json
import os
import subprocess
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
PROJECT = BENCHES.parent
MIB = 2**20


def binary(*flags: str) -> Path:
    """NODEHOUND_BINARY, or a static release build as in the packages."""
    if given := os.environ.get("NODEHOUND_BINARY"):
        return Path(given).resolve(strict=True)
    build = "cargo rustc --release --locked --bin nodehound --message-format=json-render-diagnostics"
    output = subprocess.check_output([*build.split(), "--", "-C", "target-feature=+crt-static", *flags], cwd=PROJECT)
    return Path(next(filter(None, (json.loads(line).get("executable") for line in output.splitlines()))))


def proc_value(text: str, name: str) -> int:
    """The number in a line of /proc/PID/status or /proc/PID/io."""
    return next(int(line.split()[1]) for line in text.splitlines() if line.startswith(f"{name}:"))


def metric(text: str, name: str, label: str = "") -> float:
    """The sum of a metric's series."""
    return sum(float(line.split()[-1]) for line in text.splitlines() if line.startswith(name) and label in line)


class Results:
    """Prints each figure beside its limits, as it comes."""

    def __init__(self) -> None:
        self.missed = False
        print(f"{'':64}{'figure':>11}{'must':>8}{'aim':>8}")

    def show(self, what: str, value: float, unit: str, must: float | None = None, aim: float | None = None) -> None:
        row = f"{what:64}{value:>11.4g}"
        row += "".join(f"{limit:>8.3g}" if limit else " " * 8 for limit in (must, aim)) + f"  {unit}"
        if must and value > must:
            self.missed = True
            row += "  MISSED"
        print(row, flush=True)
