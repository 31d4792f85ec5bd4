#!/usr/bin/env python3
"""Times whole models with random weights on tlua, and on llama.cpp, ONNX Runtime and PyTorch."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import driver
from driver import HERE, cell, print_header, print_row

# tlua's formats, and those of llama.cpp that have the same width.
FORMATS = {"bf16": ["BF16", "F16"], "int8": ["Q8_0"], "int4": ["Q4_0"]}
THREADS = len(os.sched_getaffinity(0))
FIRST_PROMPT = 16  # tokens before the first answer of a new process

Command = list[str]


class Bench:
    """Every engine runs in a process of its own, so that none has the threads or the memory of another."""

    def __init__(self, tlua: str, sizes: dict[str, Any], rounds: int) -> None:
        self.sizes, self.rounds = sizes, rounds
        self.peers = driver.install_peers("models")
        self.tlua = [tlua, str(HERE / "models.lua")]
        self.python = driver.python_command(self.peers, "model_peers.py")
        self.llama_cpp = ["node", str(HERE / "llama_cpp.mjs"), str(self.peers / "node"), str(THREADS)]
        self.ratios: dict[str, float] = {}

    def checkpoint(self, family: str) -> Path:
        config = self.sizes[family]
        folder = self.peers / "checkpoints" / "-".join(map(str, [family, *config.values()]))
        make_once(folder, [*self.python, "checkpoint", family, json.dumps(config)])
        return folder

    def generators(self, format_name: str) -> list[tuple[Command, Path]]:
        """Returns each engine with its file of the decoder in a format. The first is tlua."""
        plain = ours = self.checkpoint("llama")
        if format_name != "bf16":
            ours = plain.with_name(f"{plain.name}.{format_name}")
            make_once(ours, [*self.tlua, "quantize", str(plain), format_name])
        engines = [(self.tlua, ours)]
        for name in FORMATS[format_name]:
            make_once(plain / f"{name}.gguf", [*self.python, "gguf", str(plain), name])
            engines.append((self.llama_cpp, plain / f"{name}.gguf"))
        return engines

    def least(self, commands: list[Command]) -> list[list[float]]:
        """Runs the commands in turn, and returns the least of each number that each prints."""
        runs = [[numbers(command) for command in commands] for _ in range(self.rounds)]
        return [list(map(min, zip(*of_command, strict=True))) for of_command in zip(*runs, strict=True)]

    def print_times(self, name: str, ours: float, theirs: float, share: float | None = None) -> None:
        self.ratios[name] = ours / theirs
        print_row(name, [f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{ours / theirs:.2f}", cell(share, ".0%")])

    def compare_speed(self) -> None:
        """A decoder's times are for a token. The share is that of memory's bandwidth which tlua's decoding takes."""
        bandwidth = 1 / min(seconds for (seconds,) in self.least([[*self.tlua, "read"], [*self.python, "read"]]))
        print(f"memory is read at {bandwidth / 1e9:.1f} GB/s\n")
        print_header("ms", ["tlua", "peer", "ratio", "bandwidth"])
        lengths = [str(self.sizes["prompt"]), str(self.sizes["output"])]
        for name in FORMATS:
            commands = [[*engine, "generate", str(path), *lengths] for engine, path in self.generators(name)]
            (prompt, decode, weight_bytes), *theirs = self.least(commands)
            their_prompt, their_decode = map(min, zip(*theirs, strict=True))
            self.print_times(f"prompt {name}", prompt, their_prompt)
            self.print_times(f"decode {name}", decode, their_decode, weight_bytes / decode / bandwidth)
        for batch, length in self.sizes["batches"]:
            job = ["encode", str(self.checkpoint("bert")), str(batch), str(length)]
            (ours,), theirs_by_peer = self.least([[*self.tlua, *job], [*self.python, *job]])
            self.print_times(f"encode {batch}x{length}", ours, min(theirs_by_peer))
        driver.print_summary(self.ratios)

    def first_token(self, engine: Command, path: Path) -> tuple[float, float]:
        """Returns the seconds to load a model and choose a token, and the MiB that this adds to the process."""
        _, idle = driver.run_measured([*engine, "idle"])
        runs = [driver.run_measured([*engine, "first", str(path), str(FIRST_PROMPT)]) for _ in range(self.rounds)]
        return min(float(seconds) for seconds, _ in runs), min(peak for _, peak in runs) - idle

    def compare_loading(self) -> None:
        print_header("first token", ["tlua ms", "peer ms", "file MiB", "tlua MiB", "peer MiB"])
        for name in FORMATS:
            engines = self.generators(name)
            (seconds, memory), *theirs = (self.first_token(*engine) for engine in engines)
            their_seconds, their_memory = map(min, zip(*theirs, strict=True))
            file = sum(part.stat().st_size for part in engines[0][1].glob("*.safetensors")) / 2**20
            print_row(name, [f"{x:.0f}" for x in (seconds * 1e3, their_seconds * 1e3, file, memory, their_memory)])


def numbers(command: Command) -> list[float]:
    return [float(word) for word in subprocess.check_output(command).split()]


def make_once(path: Path, command: Command) -> None:
    """The command's last argument is where to write. An interrupted one leaves nothing under the path."""
    if not path.exists():
        unfinished = path.with_name(f"{path.name}.unfinished")
        subprocess.check_call([*command, str(unfinished)])
        unfinished.rename(path)


def main() -> None:
    parser = driver.new_parser(__doc__, "models.json")
    parser.add_argument("--loading", action="store_true", help="compare the first token's time and memory, not speed")
    args = parser.parse_args()
    bench = Bench(args.tlua, json.load(args.sizes), args.rounds)
    if args.loading:
        bench.compare_loading()
    else:
        bench.compare_speed()


if __name__ == "__main__":
    main()
