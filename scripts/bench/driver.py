"""What compare.py, everyday.py and models.py share: their arguments, their peers and their tables."""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def new_parser(description: str | None, sizes: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tlua", help="the tlua binary")
    parser.add_argument("--sizes", type=argparse.FileType(), default=str(HERE / sizes))
    parser.add_argument("--rounds", type=positive, default=2, help="processes for each time (default: 2)")
    return parser


def install_peers(kind: str) -> Path:
    """Returns the folder in which the peers for "ops" or for "models" are installed."""
    return Path(subprocess.check_output([HERE / "install-peers", kind], text=True).strip())


def python_command(peers: Path, script: str) -> list[str]:
    return [str(peers / "bin" / "python"), "-B", str(HERE / script)]


def run_measured(command: list[str]) -> tuple[str, float]:
    """Returns a command's output, and its peak resident memory in MiB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    return output, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)  # macOS counts bytes, Linux KiB.


def print_row(name: str, cells: Iterable[str]) -> None:
    print(f"| {name:20} |" + "".join(f" {cell:>9} |" for cell in cells), flush=True)


def print_header(name: str, columns: list[str]) -> None:
    print_row(name, columns)
    print_row("-" * 20, ["--------:"] * len(columns))


def cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def print_summary(ratios: dict[str, float]) -> None:
    if ratios:
        mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=lambda name: ratios[name])
        print(f"\ngeometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})")
