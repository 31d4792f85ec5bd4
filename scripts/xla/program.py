"""A module that tlua exported, compiled by XLA for the devices that JAX has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import jax
import ml_dtypes
import numpy as np
from jax.experimental import multihost_utils
from jax.extend.backend import get_backend, get_compile_options
from jax.extend.mlir import ir
from jax.extend.sharding import GSPMDSharding
from jax.interpreters.mlir import make_ir_context

# A module says its own dtypes, and JAX must not narrow what it is given for them.
jax.config.update("jax_enable_x64", True)

DTYPES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "i1": "bool",
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
}

Box = tuple[slice, ...]


class InputError(Exception):
    """A fault in what the user gave."""


@dataclass(frozen=True)
class Port:
    """An argument or a result. Where its blocks are uneven, XLA holds it padded to make them equal."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    padded: tuple[int, ...]
    sharding: jax.sharding.Sharding
    donated: bool

    def put(self, read: Callable[[Box], np.ndarray]) -> jax.Array:
        """Gives each device of this process its block, so that no process needs the whole."""

        def block(box: Box) -> np.ndarray:
            """Of 5 rows that are padded to 6, the block 3:6 has the real rows 3:5 and a row of zeros."""
            spans = [part.indices(size)[:2] for part, size in zip(box, self.padded, strict=True)]
            real = tuple(
                slice(min(start, size), min(stop, size)) for (start, stop), size in zip(spans, self.shape, strict=True)
            )
            values = np.zeros([stop - start for start, stop in spans], self.dtype)
            if all(part.start < part.stop for part in real):
                values[tuple(slice(part.stop - part.start) for part in real)] = read(real)
            return values

        return jax.make_array_from_callback(self.padded, self.sharding, block, self.dtype)

    def get(self, array: jax.Array) -> np.ndarray:
        """Gathers the whole tensor. Every process must call it."""
        whole = array if array.is_fully_addressable else multihost_utils.process_allgather(array, tiled=True)
        return np.asarray(np.asarray(whole)[tuple(slice(size) for size in self.shape)], order="C")


class Program:
    def __init__(self, text: str) -> None:
        with make_ir_context():
            try:
                module = ir.Module.parse(text)
                main = ir.SymbolTable(module.operation)["main"]
                count = module.operation.attributes["mhlo.num_partitions"].value
            except (ir.MLIRError, KeyError) as error:
                raise InputError(f"it is not a module that tlua exported: {error}") from error
            self.devices = devices_for(count)
            options = get_compile_options(1, count, np.array([self.devices]))
            self.executable = get_backend().compile_and_load(text, self.devices, options)
            self.arguments = self.ports(main, "arg_attrs", main.type.inputs, self.executable.get_parameter_shardings())
            self.results = self.ports(main, "res_attrs", main.type.results, self.executable.get_output_shardings())
            self.problems = problems_of(main)

    def ports(self, main: ir.OpView, key: str, types: list[ir.Type], shardings: list[object] | None) -> dict[str, Port]:
        ports: dict[str, Port] = {}
        for i, tensor in enumerate(types):
            attributes = main.attributes[key][i] if key in main.attributes else {}
            if "tlua.name" not in attributes:
                raise InputError("it is not a module that tlua exported: its tensors have no tlua.name")
            name = attributes["tlua.name"].value_bytes.decode(errors="replace")
            if name in ports:
                raise InputError(f"two of its tensors are called {name!r}; take the dots out of the keys of their tree")
            padded = tuple(tensor.shape)
            shape = tuple(attributes["tlua.shape"]) if "tlua.shape" in attributes else padded
            sharding = GSPMDSharding.get_replicated(self.devices)
            if shardings and len(self.devices) > 1:
                sharding = GSPMDSharding(self.devices, shardings[i])
            dtype = np.dtype(DTYPES[str(tensor.element_type)])
            ports[name] = Port(name, dtype, shape, padded, sharding, "jax.buffer_donor" in attributes)
        return ports

    def __call__(self, arguments: Mapping[str, jax.Array]) -> dict[str, jax.Array]:
        outcome = self.executable.execute_sharded([arguments[name] for name in self.arguments])
        join = jax.make_array_from_single_device_arrays
        arrays = outcome.consume_with_handlers([partial(join, p.padded, p.sharding) for p in self.results.values()])
        return dict(zip(self.results, arrays, strict=True))

    def raise_failure(self, results: dict[str, jax.Array]) -> None:
        """Takes out the result that says whether a check has failed, such as that of an index, and raises its error."""
        if self.problems:
            code = self.results["failure"].get(results.pop("failure")).item()
            if code:
                raise InputError(self.problems[code - 1])


def problems_of(main: ir.OpView) -> list[str]:
    """The errors that tlua could stop the program with. Its failure code counts them from 1."""
    for attributes in main.attributes["res_attrs"] if "res_attrs" in main.attributes else []:
        if "tlua.problems" in attributes:
            return [problem.value_bytes.decode(errors="replace") for problem in attributes["tlua.problems"]]
    return []


def devices_for(count: int) -> tuple[jax.Device, ...]:
    """One process may leave devices idle, but in several each must have its part."""
    devices = jax.devices()
    idles_a_process = len(devices) > count and jax.process_count() > 1
    if len(devices) < count or idles_a_process:
        raise InputError(f"it is for {count} devices, and JAX has {len(devices)} of kind {devices[0].platform}")
    return tuple(devices[:count])
