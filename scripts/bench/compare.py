#!/usr/bin/env python3
"""Runs the same programs on tlua, JAX and PyTorch in turn, and compares their time or their memory."""

import json
import math
import subprocess
from collections.abc import Callable

import driver
from driver import HERE, cell, positive, print_header, print_row

NOT_IN_TORCH = ("train_sharded", "what_if")
FLAT = 1.1  # Memory is flat if ten times the steps take at most this many times as much.

Commands = dict[str, list[str]]


def matmul_flops(m: int, k: int, n: int) -> float:
    return 2 * m * k * n


def attention_flops(batch: int, heads: int, seq: int, features: int) -> float:
    """Counts the two products over the causal half of the scores."""
    return 2 * batch * heads * seq * (seq + 1) * features


def train_flops(layers: int, width: int, heads: int, seq: int, batch: int, vocab: int) -> float:
    """Counts the products, with two in the backward pass for each in the forward."""
    layer_columns = 4 * width + 2 * 4 * width  # attention's four projections, and the two of the MLP
    dense = matmul_flops(batch * seq, width, layers * layer_columns + vocab)
    return 3 * (dense + layers * attention_flops(batch, heads, seq, width // heads))


# The other workloads are bound by memory or by dispatch.
FLOPS: dict[str, Callable[..., float]] = {
    "matmul": matmul_flops,
    "matmul_skinny": matmul_flops,
    "attention": attention_flops,
    "conv": lambda n, channels, side, filters: matmul_flops(n * side * side, 9 * channels, filters),
    "train": train_flops,
    "train_sharded": train_flops,
}


def least_seconds(commands: Commands, name: str, rounds: int) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for _ in range(rounds):
        for who, command in commands.items():
            if who != "torch" or name not in NOT_IN_TORCH:
                took = float(subprocess.check_output([*command, "time", name]))
                seconds[who] = min(took, seconds.get(who, math.inf))
    return seconds


def compare_time(commands: Commands, sizes: dict[str, list[int]], rounds: int, peak: float | None) -> None:
    """The ratio is tlua's time over the faster peer's. The rate and its share of the peak are tlua's."""
    print_header("ms", [*commands, "ratio", "GFLOP/s", "of peak"])
    ratios: dict[str, float] = {}
    for name, size in sizes.items():
        seconds = least_seconds(commands, name, rounds)
        if peers := [took for who, took in seconds.items() if who != "tlua"]:
            ratios[name] = seconds["tlua"] / min(peers)
        rate = FLOPS[name](*size) / seconds["tlua"] / 1e9 if name in FLOPS else None
        share = rate / peak if rate and peak else None
        times = [cell(seconds[who] * 1e3 if who in seconds else None, ".3f") for who in commands]
        print_row(name, [*times, cell(ratios.get(name), ".2f"), cell(rate, ".0f"), cell(share, ".0%")])
    driver.print_summary(ratios)


def peak_mebibytes(command: list[str], steps: int) -> float:
    return driver.run_measured([*command, "steps", str(steps)])[1]


def compare_memory(commands: Commands, steps: int) -> None:
    """Everyone trains for a tenth of the steps, and tlua then for all of them."""
    few = max(1, steps // 10)
    print_header("peak MiB", [*commands, "ratio"])
    ours, *peers = (peak_mebibytes(command, few) for command in commands.values())
    ratio = ours / min(peers) if peers else None
    print_row(f"{few} steps", [*(f"{peak:.0f}" for peak in (ours, *peers)), cell(ratio, ".2f")])
    later = peak_mebibytes(commands["tlua"], steps)
    print_row(f"{steps} steps", [f"{later:.0f}", *["-"] * len(commands)])
    print(f"\ntlua's peak changed by {later / ours - 1:+.1%}: {'flat' if later <= FLAT * ours else 'NOT flat'}")


def main() -> None:
    parser = driver.new_parser(__doc__, "sizes.json")
    parser.add_argument("names", nargs="*", help="workloads (default: all but what_if)")
    parser.add_argument("--peak", type=float, help="this machine's peak GFLOP/s in f32")
    parser.add_argument("--memory", action="store_true", help="compare peak resident memory on train, not time")
    parser.add_argument("--steps", type=positive, default=1000, help="training steps for --memory (default: 1000)")
    parser.add_argument("--alone", action="store_true", help="run no peers")
    args = parser.parse_intermixed_args()
    sizes = json.load(args.sizes)
    names = args.names or [name for name in sizes if name != "what_if"]
    if unknown := [name for name in names if name not in sizes]:
        parser.error(f"{args.sizes.name} has no workload {unknown[0]}; it has {', '.join(sizes)}")

    commands = {"tlua": [args.tlua, str(HERE / "workloads.lua"), args.sizes.name]}
    if not args.alone:
        peers = driver.install_peers("ops")
        for who in ("jax", "torch"):
            commands[who] = [*driver.python_command(peers, f"{who}_workloads.py"), args.sizes.name]
    if args.memory:
        compare_memory(commands, args.steps)
    else:
        compare_time(commands, {name: sizes[name] for name in names}, args.rounds, args.peak)


if __name__ == "__main__":
    main()
