"""Writes modules.zip: each program of cases.py as JAX prints it, and what JAX computes for it.

XLA_FLAGS=--xla_force_host_platform_device_count=8 python -B dump.py      # with JAX 0.10.2 and safetensors
"""

import pathlib
import zipfile
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from cases import CASES

jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")


def numbered(prefix: str, tree: Any) -> dict[str, np.ndarray]:
    return {f"{prefix}{i}": np.array(leaf, order="C") for i, leaf in enumerate(jax.tree.leaves(tree))}


def files(name: str) -> Iterator[tuple[str, str | bytes]]:
    f, args = CASES[name]()
    traced = jax.jit(f, keep_unused=True).trace(*args)
    lowered = traced.lower(lowering_platforms=("tpu" if name == "ragged" else "cpu",))
    yield ".mlir", lowered.as_text(debug_info=True)
    yield ".generic", lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    has_explicit_axes = name in ("explicit", "explicit_scatter", "unreduced")
    whole = args if has_explicit_axes else jax.tree.map(np.asarray, args)  # XLA cannot partition them all.
    tensors = numbered("in", args) | numbered("out", jax.jit(f)(*whole))
    if name == "differentiable":  # Op by op, since XLA gets a split select_and_scatter wrong.
        tensors |= numbered("gradient", jax.grad(f, range(len(args)))(*whole))
    yield ".safetensors", safetensors.numpy.save(tensors)


with zipfile.ZipFile(pathlib.Path(__file__).with_name("modules.zip"), "w") as archive:
    for case in CASES:
        for ending, content in files(case):
            archive.writestr(zipfile.ZipInfo(case + ending), content, zipfile.ZIP_DEFLATED, 9)
