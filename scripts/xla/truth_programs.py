"""Training steps whose compiled form truth.py compares with tlua's report."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

BATCH, LENGTH, WIDTH, HIDDEN, HEADS, VOCABULARY, LAYERS, EXPERTS = 16, 256, 256, 1024, 4, 2048, 3, 8
ALL = ("dp", "tp")

Array = Any
Split = str | tuple[str, ...] | None
Tree = Any
# Maps a line of this file and a shape to the layout that a value there is to have.
Constraints = dict[tuple[int, tuple[int, ...]], P]


def sharding(spec: P) -> NamedSharding:
    return NamedSharding(jax.make_mesh((2, 4), ALL, axis_types=(AxisType.Auto,) * 2), spec)


def like(shape: tuple[int, ...], *spec: Split, dtype: type = jnp.float32) -> Array:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding(P(*spec)))


@dataclass
class Layout:
    """How the batch is split, and the weights that widen and narrow an activation."""

    batch: Split
    widening: tuple[Split, Split]
    narrowing: tuple[Split, Split]


LAYOUTS = {
    "data parallel": Layout(ALL, (None, None), (None, None)),
    "FSDP by rows": Layout(ALL, (ALL, None), (ALL, None)),
    "FSDP by columns": Layout(ALL, (None, ALL), (None, ALL)),
    "tensor parallel": Layout("dp", (None, "tp"), ("tp", None)),
    "FSDP and tensor": Layout("dp", ("dp", "tp"), ("tp", "dp")),
}


class Models:
    """Each method returns a loss, its parameters and a batch."""

    def __init__(self, layout: Layout, constraints: Constraints) -> None:
        self.layout, self.constraints = layout, constraints

    def at(self, x: Array) -> Array:
        """Stands where a user would write the constraint that tlua advises for the caller's line."""
        spec = self.constraints.get((sys._getframe(1).f_lineno, x.shape))
        return x if spec is None else lax.with_sharding_constraint(x, sharding(spec))

    def mlp(self) -> tuple[Callable[[Tree, Array], Array], Tree, Array]:
        def loss(layers: Tree, x: Array) -> Array:
            for up, down in layers:
                hidden = self.at(x @ up)
                x = self.at(jax.nn.relu(hidden) @ down)
            return jnp.square(x).mean()

        layer = like((WIDTH, HIDDEN), *self.layout.widening), like((HIDDEN, WIDTH), *self.layout.narrowing)
        return loss, [layer] * LAYERS, like((BATCH * LENGTH, WIDTH), self.layout.batch)

    def gpt(self) -> tuple[Callable[[Tree, Array], Array], Tree, Array]:
        """Its layers are scanned, and recomputed in the backward pass."""

        def layer(x: Array, w: Tree) -> tuple[Array, None]:
            normed = self.at(jax.nn.standardize(x))
            q, k, v = (self.at(normed @ w[name]).reshape(BATCH, LENGTH, HEADS, -1) for name in "qkv")
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
            attended = self.at(mixed @ w["out"])
            x = self.at(x + attended)
            hidden = self.at(jax.nn.standardize(x) @ w["up"])
            update = self.at(jax.nn.gelu(hidden) @ w["down"])
            return self.at(x + update), None

        def loss(params: Tree, ids: Array) -> Array:
            x = self.at(params["embedding"][ids])
            x = self.at(lax.scan(jax.checkpoint(layer), x, params["layers"])[0])
            logits = self.at(x @ params["head"])
            return -jnp.take_along_axis(jax.nn.log_softmax(logits), ids[..., None], -1).mean()

        widening, narrowing = self.layout.widening, self.layout.narrowing
        layers = {name: like((LAYERS, WIDTH, WIDTH), None, *widening) for name in "qkv"}
        layers["out"] = like((LAYERS, WIDTH, WIDTH), None, *narrowing)
        layers["up"] = like((LAYERS, WIDTH, HIDDEN), None, *widening)
        layers["down"] = like((LAYERS, HIDDEN, WIDTH), None, *narrowing)
        params = {
            "embedding": like((VOCABULARY, WIDTH), *narrowing),
            "layers": layers,
            "head": like((WIDTH, VOCABULARY), *widening),
        }
        return loss, params, like((BATCH, LENGTH), self.layout.batch, dtype=jnp.int32)

    def experts(self) -> tuple[Callable[[Tree, Array], Array], Tree, Array]:
        """A mixture whose experts lie along tp, with tokens sent to their slots by products."""
        slots = 2 * LENGTH // EXPERTS

        def loss(params: Tree, x: Array) -> Array:
            gates = jax.nn.softmax(x @ params["router"])
            chosen = jax.nn.one_hot(gates.argmax(-1), EXPERTS)
            dispatch = jax.nn.one_hot(chosen.cumsum(1).astype(jnp.int32) - 1, slots) * chosen[..., None]
            sent = self.at(jnp.einsum("btd,btes->ebsd", x, dispatch))
            hidden = self.at(jnp.einsum("ebsd,edh->ebsh", sent, params["up"]))
            answers = self.at(jnp.einsum("ebsh,ehd->ebsd", jax.nn.relu(hidden), params["down"]))
            y = self.at(jnp.einsum("ebsd,btes->btd", answers, dispatch * gates[..., None]))
            return jnp.square(y).mean()

        params = {
            "router": like((WIDTH, EXPERTS)),
            "up": like((EXPERTS, WIDTH, HIDDEN), "tp"),
            "down": like((EXPERTS, HIDDEN, WIDTH), "tp"),
        }
        return loss, params, like((BATCH, LENGTH, WIDTH), self.layout.batch)

    def cnn(self) -> tuple[Callable[[Tree, Array], Array], Tree, Array]:
        def loss(kernels: Tree, x: Array) -> Array:
            for kernel in kernels:
                x = self.at(lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")))
                x = self.at(jax.nn.relu(jax.nn.standardize(x, (0, 1, 2))))
            return jnp.square(x).mean()

        sides = self.layout.widening, self.layout.narrowing
        kernels = [like((3, 3, 64, 64), None, None, *side) for side in sides]
        return loss, kernels, like((BATCH, 32, 32, 64), self.layout.batch)


PROGRAMS = [
    *(("mlp", layout) for layout in ("FSDP by rows", "FSDP by columns", "FSDP and tensor")),
    *(("gpt", layout) for layout in LAYOUTS),
    ("experts", "data parallel"),
    ("experts", "tensor parallel"),
    ("cnn", "data parallel"),
    ("cnn", "FSDP by columns"),
]


def lowered(model: str, layout: str, constraints: Constraints) -> jax.stages.Lowered:
    """Lowers one step of descent with momentum, which donates its state."""
    loss, params, batch = getattr(Models(LAYOUTS[layout], constraints), model)()

    def step(params: Tree, momentum: Tree, batch: Array) -> tuple[Tree, Tree]:
        momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, jax.grad(loss)(params, batch))
        return jax.tree.map(lambda p, m: p - 0.1 * m, params, momentum), momentum

    shardings = jax.tree.map(lambda p: p.sharding, params)
    return jax.jit(step, donate_argnums=(0, 1), out_shardings=(shardings, shardings)).lower(params, params, batch)
