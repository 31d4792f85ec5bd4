"""Runs a step that tlua exported on real devices, and prints a line of JSON with the 0-d results of each step.

Each argument of the step comes from the file that has a tensor of its name. Start the same command in every process.
"""

import argparse
import ipaddress
import json
import math
import os
import sys
from pathlib import Path

import jax
from jax._src import distributed, xla_bridge
from jax._src.lib import _jax
from jax.extend.backend import register_backend_factory

from program import InputError, Program
from tensors import TensorFile, save


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", type=Path, help="the text that comp:stablehlo() gave")
    files = parser.add_argument_group("safetensors files")
    files.add_argument("--state", type=Path, help="arguments that the results of the same names replace")
    files.add_argument("--batches", type=Path, help="arguments with a first axis that has an index for each step")
    files.add_argument("--fixed", type=Path, help="arguments that every step gets")
    files.add_argument("--save", type=Path, help="where the state goes after the last step")
    files.add_argument("--results", type=Path, help="where the other results of the last step go")
    steps = parser.add_argument_group("steps")
    steps.add_argument("--steps", type=count, help="stop after this step; by default the last batch, or 1")
    steps.add_argument("--done", type=count, default=0, help="go on after this step, from a saved state")
    steps.add_argument("--save-every", type=count, default=0, metavar="N", help="also save the state every N steps")
    cluster = parser.add_argument_group("devices and processes")
    cluster.add_argument("--cpu-devices", type=count, metavar="N", help="run on N CPU devices in each process")
    cluster.add_argument("--distributed", action="store_true", help="join the processes of Slurm, MPI or a TPU pod")
    cluster.add_argument("--coordinator", metavar="HOST:PORT", help="or join those that name this address of process 0")
    cluster.add_argument("--processes", type=count, help="how many they are")
    cluster.add_argument("--process", type=count, help="which this one is, from 0")
    cluster.add_argument("--listen", metavar="HOST", help="the only address to listen on; by default the coordinator's")
    flags = parser.parse_args()
    missing = [flag is None for flag in (flags.coordinator, flags.processes, flags.process)]
    if any(missing) and not all(missing):
        parser.error("--coordinator, --processes and --process go together")
    for flag, needed in ("listen", "coordinator"), ("save_every", "save"), ("save", "state"):
        if getattr(flags, flag) and not getattr(flags, needed):
            parser.error(f"--{flag.replace('_', '-')} needs --{needed}")
    return flags


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def connect(flags: argparse.Namespace) -> None:
    if flags.cpu_devices:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", flags.cpu_devices)
    if flags.coordinator:
        join(flags)
    elif flags.distributed:
        jax.distributed.initialize()


def join(flags: argparse.Namespace) -> None:
    """Listens on no more addresses than the others need, since anyone who reaches them can take part."""
    host, _, port = flags.coordinator.rpartition(":")
    bound = f"{flags.listen or host}:{port}"  # JAX would take every address of the machine.
    jax.distributed.initialize(flags.coordinator, flags.processes, flags.process, coordinator_bind_address=bound)
    # Gloo, which carries the collectives of CPUs, would listen on the address of the machine's host name.
    # JAX has no setting for that, so its CPU backend is replaced.
    if flags.listen or is_loopback(host):
        own_address = (flags.listen or host).strip("[]")
        gloo = _jax.make_gloo_tcp_collectives(distributed.global_state.client, hostname=own_address)
        register_backend_factory("cpu", lambda: xla_bridge.make_cpu_client(gloo), fail_quietly=False)


def check_sources(program: Program, files: list[TensorFile]) -> None:
    for name in program.arguments:
        holders = [str(file.path) for file in files if name in file.names]
        if len(holders) != 1:
            raise InputError(f"the argument {name!r} must be in one file, and is in {' and '.join(holders) or 'none'}")
    for file in files:
        for name in file.names:
            if name not in program.arguments and name != "random":  # A step that draws nothing takes no stream.
                raise InputError(f"{file.path} has a tensor {name!r}, and the step has no such argument")


def load(program: Program, file: TensorFile | None, batches: int | None = None, index: int = 0) -> dict[str, jax.Array]:
    """Puts the arguments that a file has on the devices. Of a file of so many batches it takes the one at index."""
    arrays = {}
    for name, port in program.arguments.items():
        if file and name in file.names:
            file.check(port, () if batches is None else (batches,))
            arrays[name] = file.load(port, None if batches is None else index)
    return arrays


def check_feedback(program: Program, state: list[str], fixed: list[str]) -> None:
    """The results of one step must be fit to be the state of the next, and the fixed arguments must outlive it."""
    for name in state:
        taken, given = program.arguments[name], program.results.get(name)
        if not given or (given.dtype, given.shape) != (taken.dtype, taken.shape):
            raise InputError(f"the state has {name!r}, and no result of that name and type; put it in --fixed")
        if given.padded != taken.padded or not given.sharding.is_equivalent_to(taken.sharding, len(taken.shape)):
            raise InputError(f"the step changes the sharding of {name!r}; donate that argument, or shard the result")
    for name in fixed:
        if program.arguments[name].donated:
            raise InputError(f"the step donates {name!r}, so it cannot be in --fixed")


def check_writable(path: Path | None) -> None:
    if not path or jax.process_index() > 0:
        return
    if path.is_dir() or not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"cannot write {path}: it must be a file in a folder that takes new files")


def count_batches(batches: TensorFile | None) -> int | None:
    """The length of the first axis. A 0-d tensor counts as 1 here, and is refused when it is loaded."""
    if not batches or not batches.names:
        return None
    shape = batches.shape(batches.names[0])
    return shape[0] if shape else 1


def last_step(flags: argparse.Namespace, available: int | None) -> int:
    last: int = next(steps for steps in (flags.steps, available, 1) if steps is not None)
    if available is not None and last > available:
        raise InputError(f"--steps is {last}, and {flags.batches} has only {available} batches")
    if flags.done >= last:
        raise InputError(f"there is no step to run after step {flags.done} and up to step {last}")
    return last


def show(step: int, program: Program, results: dict[str, jax.Array]) -> None:
    """Prints the 0-d results. Every process must call it."""
    numbers = {name: program.results[name].get(x).item() for name, x in results.items() if x.ndim == 0}
    if jax.process_index() == 0:  # JSON has no NaN or infinity.
        shown = {name: number if math.isfinite(number) else str(number) for name, number in numbers.items()}
        print(json.dumps({"step": step} | shown), flush=True)


def run(flags: argparse.Namespace) -> None:
    check_writable(flags.save)  # Before the steps whose work would be lost.
    check_writable(flags.results)
    state_file, fixed_file, batches = (path and TensorFile(path) for path in (flags.state, flags.fixed, flags.batches))
    try:
        program = Program(flags.module.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, InputError) as error:
        raise InputError(f"cannot run {flags.module}: {error}") from error
    check_sources(program, [file for file in (state_file, fixed_file, batches) if file])
    state, fixed = load(program, state_file), load(program, fixed_file)
    check_feedback(program, list(state), list(fixed))
    available = count_batches(batches)
    last = last_step(flags, available)

    batch = load(program, batches, available, flags.done)
    for step in range(flags.done + 1, last + 1):
        results = program(state | fixed | batch)
        if step < last:  # While the devices compute.
            batch = load(program, batches, available, step)
        try:
            program.raise_failure(results)
        except InputError as error:
            raise InputError(f"step {step} failed, and its results are not saved: {error}") from error
        state = {name: results.pop(name) for name in state}
        show(step, program, results)
        is_due = step == last or flags.save_every and step % flags.save_every == 0
        if flags.save and is_due:
            # The metadata holds the empty tables and odd keys of the state's tree.
            save(flags.save, program.results, state, state_file.metadata)
    if flags.results:
        save(flags.results, program.results, results)


if __name__ == "__main__":
    given = parse_flags()
    sys.stdout = os.fdopen(os.dup(1), "w")  # Gloo logs to standard output, where it would break the JSON.
    os.dup2(2, 1)
    connect(given)
    try:
        run(given)
    except InputError as fault:
        print(f"launch.py: {fault}", file=sys.stderr, flush=True)
        os._exit(1)  # An ordinary exit would wait for the other processes, which wait for this one.
