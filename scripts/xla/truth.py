"""Compares `tlua explain` with what XLA compiles for 8 CPU devices, before and after the constraints that it advises.

Usage: truth.py TLUA [MODEL...]. It prints a line of JSON for each program.
"""

import ast
import json
import os
import re
import subprocess
import sys
from typing import Any

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8 --xla_backend_optimization_level=0"

import jax  # noqa: E402 (JAX reads the flags as it loads.)

import truth_programs  # noqa: E402
from traffic import received_bytes  # noqa: E402


def figures(tlua: str, lowered: jax.stages.Lowered) -> tuple[dict[str, float], truth_programs.Constraints]:
    """Returns those of XLA and of tlua, and the constraints that tlua advises."""
    command = [tlua, "explain", "-", "--backend", "h100_8", "--json"]
    report = json.loads(subprocess.check_output(command, input=lowered.as_text(debug_info=True), text=True))
    compiled = lowered.compile()
    memory = compiled.memory_analysis()
    fresh_results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    # For a CPU, XLA all-reduces where it would reduce-scatter for a GPU, which takes twice the bytes.
    scattered = sum(row["bytes"] for row in report["collectives"] if row["kind"] == "reduce_scatter")
    both = {
        "xla_bytes": received_bytes(compiled.as_text()),
        "tlua_bytes": report["comm_bytes"] + scattered,
        "xla_peak": memory.argument_size_in_bytes + memory.temp_size_in_bytes + fresh_results,
        "tlua_peak": report["peak_bytes"],
    }
    return both, dict(parse(c) for advice in report["advice"] for c in advice.get("constraints", []))


def parse(constraint: dict[str, str]) -> tuple[tuple[int, tuple[int, ...]], jax.P]:
    line = int(constraint["where"].rsplit(":", 1)[1])
    shape = tuple(ast.literal_eval(re.findall(r"\[.*\]", constraint["what"])[0]))
    entries = ast.literal_eval("[" + constraint["spec"].removeprefix("P(").removesuffix(")") + "]")
    return (line, shape), jax.P(*entries)


def main(tlua: str, *models: str) -> None:
    for model, layout in truth_programs.PROGRAMS:
        if models and model not in models:
            continue
        plain, constraints = figures(tlua, truth_programs.lowered(model, layout, {}))
        row: dict[str, Any] = {"program": f"{model}, {layout}", "plain": plain, "constraints": len(constraints)}
        if constraints:
            row["constrained"], _ = figures(tlua, truth_programs.lowered(model, layout, constraints))
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
