#!/usr/bin/env python3
"""Times the ops of ordinary scripts, one expression each, on tlua, JAX and PyTorch."""

import json
import subprocess

import driver
from driver import HERE, cell, print_header, print_row


def main() -> None:
    parser = driver.new_parser(__doc__, "everyday.json")
    parser.add_argument("names", nargs="*", help="cases (default: all)")
    parser.add_argument("--alone", action="store_true", help="run no peers")
    args = parser.parse_intermixed_args()
    cases = json.load(args.sizes)
    names = args.names or list(cases)
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"{args.sizes.name} has no case {unknown[0]}; it has {', '.join(cases)}")

    commands = {"tlua": [args.tlua, str(HERE / "everyday.lua")]}
    if not args.alone:
        peers = driver.install_peers("ops")
        commands |= {who: driver.python_command(peers, f"{who}_everyday.py") for who in ("jax", "torch")}
    samples: dict[str, dict[str, list[float]]] = {name: {who: [] for who in commands} for name in names}
    for _ in range(args.rounds):
        for who, command in commands.items():
            lines = subprocess.check_output([*command, args.sizes.name, *names]).split()
            for name, seconds in zip(names, lines, strict=True):
                samples[name][who].append(float(seconds))

    print_header("ms", [*commands, "ratio"])
    ratios: dict[str, float] = {}
    for name in names:
        ours, *theirs = map(min, samples[name].values())
        if theirs:
            ratios[name] = ours / min(theirs)
        print_row(name, [*(f"{seconds * 1e3:.2f}" for seconds in (ours, *theirs)), cell(ratios.get(name), ".2f")])
    driver.print_summary(ratios)


if __name__ == "__main__":
    main()
