"""What the JAX and PyTorch workloads share. They take the same arguments as their Lua twins."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Array = Any  # of NumPy or of a peer
Params = dict[str, Array]
Spec = tuple[str | None, ...]  # the mesh axis that splits each axis, as in a PartitionSpec
Make = Callable[[tuple[int, ...], str, Spec], Array]  # gives a tensor of a shape and a dtype
Operand = tuple[Array, str]  # values, and the dtype to give them
Step = Callable[[Params, Array, Array], tuple[Params, Array]]
Training = tuple[Step, Params, Array, Array]  # a step, with its parameters, tokens and labels

LEARNING_RATE = 0.01
rng = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return rng.standard_normal(shape, "float32")


def sample(shape: tuple[int, ...], dtype: str) -> Array:
    return rng.integers(0, 100, shape, dtype) if dtype == "int32" else normal(*shape) * 0.02


def best(run: Callable[[], object]) -> float:
    """Returns the least time of at least three runs and 0.4 seconds, after one to warm up."""
    run()
    times: list[float] = []
    stop = time.perf_counter() + 0.4
    while len(times) < 3 or time.perf_counter() < stop:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def chain(x: Array, y: Array) -> float:
    """A thousand small eager ops, whose time is that of dispatch."""
    for _ in range(500):
        x = x * y + y
    return float(x.sum())


def gpt_arguments(make: Make, layers: int, width: int, seq: int, batch: int, vocab: int) -> tuple[Params, Array, Array]:
    """Returns the parameters, the tokens and the labels."""
    params = {"embed": make((vocab, width), "float32", ())}
    for i in range(layers):
        params |= {f"{name}{i}": make((width, width), "float32", (None, "tp")) for name in "qkv"}
        params |= {f"{name}{i}": make((width,), "float32", ()) for name in ("attention_norm", "mlp_norm")}
        params[f"o{i}"] = make((width, width), "float32", ("tp", None))
        params[f"up{i}"] = make((width, 4 * width), "float32", (None, "tp"))
        params[f"down{i}"] = make((4 * width, width), "float32", ("tp", None))
    return params, make((batch, seq), "int32", ("dp", None)), make((batch, seq), "int32", ("dp", None))


def gpt_logits(
    p: Params,
    ids: Array,
    layers: int,
    heads: int,
    rms_norm: Callable[[Array, Array], Array],
    attention: Callable[[Array, Array, Array], Array],
    gelu: Callable[[Array], Array],
) -> Array:
    def split_heads(x: Array) -> Array:
        return x.reshape(*ids.shape, heads, -1).swapaxes(1, 2)

    x = p["embed"][ids]
    for i in range(layers):
        h = rms_norm(x, p[f"attention_norm{i}"])
        h = attention(*(split_heads(h @ p[f"{name}{i}"]) for name in "qkv"))
        x = x + h.swapaxes(1, 2).reshape(x.shape) @ p[f"o{i}"]
        x = x + gelu(rms_norm(x, p[f"mlp_norm{i}"]) @ p[f"up{i}"]) @ p[f"down{i}"]
    return x @ p["embed"].T


def main(workloads: dict[str, Callable[..., float]], training: Callable[..., Training]) -> None:
    path, command, subject = sys.argv[1:]
    sizes = json.loads(Path(path).read_text())
    if command == "time":
        print(workloads[subject](*sizes[subject]))
        return
    step, params, ids, labels = training(*sizes["train"])
    for _ in range(int(subject)):
        params, loss = step(params, ids, labels)
        loss.item()  # JAX would otherwise queue up steps.


def everyday_main(time_case: Callable[[str, list[Operand]], float]) -> None:
    """Prints the time of each named case of everyday.py."""
    path, *names = sys.argv[1:]
    cases = json.loads(Path(path).read_text())
    for name in names:
        print(time_case(name, [draw(**operand) for operand in cases[name]]))


def draw(shape: list[int], dtype: str = "f32", below: int | None = None) -> Operand:
    """Returns normal numbers, or whole ones below a bound, and the peers' name of the dtype to give them."""
    if below:
        return rng.integers(0, below, shape), "int32"
    return normal(*shape), {"f32": "float32", "f64": "float64", "bf16": "bfloat16", "f16": "float16"}[dtype]
