"""Counts the bytes that one device receives in a program that XLA has compiled.

Usage: traffic.py MODULE.mlir DEVICES prints them for a module that tlua exported, on so many CPU devices.
"""

import math
import re
import sys
from pathlib import Path

import jax

COLLECTIVE = re.compile(r"= (?P<types>.*?) (?P<kind>all-reduce|all-gather|all-to-all|collective-permute)\(")
TENSOR = re.compile(r"[a-z]+(?P<bits>\d*)\[(?P<sizes>[\d,]*)\]")
LOOP = re.compile(r'body=%(?P<body>[\w.-]+).*"known_trip_count":\{"n":"(?P<iterations>\d+)"')


def group_size(line: str) -> int:
    """Reads replica_groups in any of its three notations."""
    groups = line.split("replica_groups=")[1]
    if groups.startswith("{"):
        return groups.split("}")[0].count(",") + 1
    if groups.startswith("["):
        return int(groups[1:].split("]")[0].split(",")[1])
    mesh, axes = groups.split("]", 1)[0], re.findall(r" \{('[^}]*)\}", groups)[0]
    sizes = dict(re.findall(r"'(\w+)'=(\d+)", mesh))
    return math.prod(int(part or sizes[name]) for name, part in re.findall(r"'(\w+)'(?::\(\d+\)(\d+))?", axes))


def received_by(line: str) -> float:
    """The bytes that one device receives for a line of HLO."""
    collective = COLLECTIVE.search(line)
    if not collective:
        return 0
    size = sum(
        int(tensor["bits"] or 8) / 8 * math.prod(int(n) for n in re.findall(r"\d+", tensor["sizes"]))
        for tensor in TENSOR.finditer(collective["types"])
    )
    if collective["kind"] == "collective-permute":
        return size
    from_others = size * (1 - 1 / group_size(line))
    return 2 * from_others if collective["kind"] == "all-reduce" else from_others


def received_bytes(hlo: str) -> float:
    """Sums over a module, with the body of a loop counted for each iteration."""
    iterations = {loop["body"]: int(loop["iterations"]) for loop in LOOP.finditer(hlo)}
    total, repeats = 0.0, 1
    for line in hlo.splitlines():
        if line.startswith(("%", "ENTRY")):
            repeats = iterations.get(line.split()[0].lstrip("%"), 1)
        total += repeats * received_by(line)
    return total


if __name__ == "__main__":
    from program import Program

    jax.config.update("jax_num_cpu_devices", int(sys.argv[2]))
    print(received_bytes(Program(Path(sys.argv[1]).read_text()).executable.hlo_modules()[0].to_string()))
