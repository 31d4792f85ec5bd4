"""The programs of workloads.lua in JAX."""

import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import peer
from peer import Array, Make, Params, Spec, Training


def timed(f: Callable[..., object], *args: object) -> float:
    return peer.best(lambda: jax.block_until_ready(f(*args)))


def jitted(f: Callable[..., Array], *shapes: tuple[int, ...]) -> float:
    return timed(jax.jit(f), *(jnp.asarray(peer.normal(*shape)) for shape in shapes))


def rms_norm(x: Array, scale: Array) -> Array:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale


def attention(q: Array, k: Array, v: Array) -> Array:
    mask = jnp.tril(jnp.ones((q.shape[2],) * 2, bool))
    scores = q @ k.swapaxes(2, 3) * q.shape[-1] ** -0.5
    return jax.nn.softmax(jnp.where(mask, scores, -jnp.inf), -1) @ v


def gpt(make: Make, layers: int, width: int, heads: int, seq: int, batch: int, vocab: int) -> Training:
    def loss(p: Params, ids: Array, labels: Array) -> Array:
        logits = peer.gpt_logits(p, ids, layers, heads, rms_norm, attention, jax.nn.gelu)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()

    def step(p: Params, ids: Array, labels: Array) -> tuple[Params, Array]:
        value, grads = jax.value_and_grad(loss)(p, ids, labels)
        return {name: p[name] - peer.LEARNING_RATE * grads[name] for name in p}, value

    return jax.jit(step), *peer.gpt_arguments(make, layers, width, seq, batch, vocab)


training = partial(gpt, lambda shape, dtype, _: jnp.asarray(peer.sample(shape, dtype)))


def on_mesh(dp: int, tp: int) -> Callable[[Spec], object]:
    """Must come before any other use of JAX, which fixes the number of devices."""
    jax.config.update("jax_num_cpu_devices", dp * tp)
    mesh = Mesh(np.array(jax.devices()).reshape(dp, tp), ("dp", "tp"))
    return lambda spec: NamedSharding(mesh, PartitionSpec(*spec))


def train_sharded(*size: int) -> float:
    place = on_mesh(2, 4)
    return timed(*gpt(lambda shape, dtype, spec: jax.device_put(peer.sample(shape, dtype), place(spec)), *size))


def what_if(*size: int) -> float:
    """Times the way from nothing to the memory of one step on 512 devices, once."""
    place, start = on_mesh(64, 8), time.perf_counter()
    step, *args = gpt(lambda shape, dtype, spec: jax.ShapeDtypeStruct(shape, dtype, sharding=place(spec)), *size)
    jax.jit(step).lower(*args).compile().memory_analysis()
    return time.perf_counter() - start


def matmul(m: int, k: int, n: int) -> float:
    return jitted(jnp.matmul, (m, k), (k, n))


def conv(n: int, channels: int, side: int, filters: int) -> float:
    return jitted(lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"), (n, channels, side, side), (filters, channels, 3, 3))


WORKLOADS: dict[str, Callable[..., float]] = {
    "matmul": matmul,
    "matmul_skinny": matmul,
    "elementwise": lambda *s: jitted(lambda a, b, c: jnp.tanh(a * b + c) * jax.nn.sigmoid(a), s, s, s),
    "softmax": lambda *s: jitted(jax.nn.softmax, s),
    "layer_norm": lambda m, n: jitted(lambda x, g, b: jax.nn.standardize(x) * g + b, (m, n), (n,), (n,)),
    "attention": lambda *s: jitted(attention, s, s, s),
    "conv": conv,
    "eager": lambda n: timed(peer.chain, jnp.asarray(peer.normal(n)), jnp.asarray(peer.normal(n) * 0.1)),
    "train": lambda *size: timed(*training(*size)),
    "train_sharded": train_sharded,
    "what_if": what_if,
}

if __name__ == "__main__":
    peer.main(WORKLOADS, training)
