"""The programs of everyday.lua in JAX."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

import peer
from jax_workloads import timed
from peer import Array, Operand

jax.config.update("jax_enable_x64", True)


def strided_conv_loss(x: Array, w: Array) -> Array:
    return (lax.conv(x, w, w.shape[2:], "VALID") ** 2).sum()


def cnn_loss(first: Array, second: Array, images: Array) -> Array:
    def layer(x: Array, w: Array) -> Array:
        window = (1, 1, 2, 2)
        return lax.reduce_window(
            jax.nn.relu(lax.conv(x, w, (1, 1), "SAME")), -jnp.inf, lax.max, window, window, "VALID"
        )

    return (layer(layer(images, first), second) ** 2).mean()


def rnn_loss(w: Array, state: Array, inputs: Array) -> Array:
    return lax.scan(lambda h, x: (jnp.tanh(h @ w * 0.05 + x), None), state, inputs)[0].sum()


def row_a_turn_loss(rows: Array, state: Array, ids: Array) -> Array:
    return lax.scan(lambda h, i: (jnp.tanh(h + rows[i]), None), state, ids)[0].sum()


CASES: dict[str, Callable[..., object]] = {
    "sort": jnp.sort,
    "topk": lambda x: lax.top_k(x, 50),
    "embedding": lambda rows, ids: rows[ids],
    "scatter_add": lambda rows, ids, updates: rows.at[ids].add(updates),
    "take_along": lambda x, places: jnp.take_along_axis(x, places, 1),
    "random_normal": lambda like, key: jax.random.normal(key, like.shape, like.dtype),
    "dropout": lambda x, key: jnp.where(jax.random.bernoulli(key, jnp.float32(0.9), x.shape), x / 0.9, 0),
    "cumsum": lambda x: x.cumsum(-1),
    "concat": lambda x, y: jnp.concatenate([x, y], 1),
    "sum_axis0": lambda x: x.sum(0),
    "softmax_axis0": lambda x: jax.nn.softmax(x, 0),
    "integers": lambda x: (x * 3 + 1) % 7,
    "f64_elementwise": lambda x: jnp.sqrt(x * x + 1) * jnp.exp(-x),
    "log1p": lambda x: jnp.log1p(jnp.exp(x)),
    "bf16_matvec": lambda x, w: x @ w.T,
    "small_products": jnp.matmul,
    "depthwise": lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", feature_group_count=x.shape[1]),
    "strided_conv_grad": jax.grad(strided_conv_loss),
    "cnn_grad": jax.grad(cnn_loss),
    "rnn_grad": jax.grad(rnn_loss),
    "row_a_turn_grad": jax.grad(row_a_turn_loss),
    "solve": jnp.linalg.solve,
    "svd": lambda a: jnp.linalg.svd(a, full_matrices=False),
}
# These take their key as an argument, or XLA would fold the draws into constants.
RANDOM = ("random_normal", "dropout")


def time_case(name: str, operands: list[Operand]) -> float:
    keys = [jax.random.key(0)] if name in RANDOM else []
    return timed(jax.jit(CASES[name]), *(jnp.asarray(values, dtype) for values, dtype in operands), *keys)


if __name__ == "__main__":
    peer.everyday_main(time_case)
