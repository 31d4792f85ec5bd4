"""The programs of workloads.lua in eager PyTorch, but for those that need several devices."""

from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional

import peer
from peer import Array, Params, Spec, Training

attention = partial(functional.scaled_dot_product_attention, is_causal=True)
gelu = partial(functional.gelu, approximate="tanh")


def timed(f: Callable[..., object], *args: object) -> float:
    return peer.best(lambda: f(*args))


def normal(*shape: int) -> Array:
    return torch.from_numpy(peer.normal(*shape))


def on_normals(f: Callable[..., Array], *shapes: tuple[int, ...]) -> float:
    return timed(f, *(normal(*shape) for shape in shapes))


def rms_norm(x: Array, scale: Array) -> Array:
    return functional.rms_norm(x, scale.shape, scale, 1e-5)


def training(layers: int, width: int, heads: int, seq: int, batch: int, vocab: int) -> Training:
    def make(shape: tuple[int, ...], dtype: str, _: Spec) -> Array:
        return torch.from_numpy(peer.sample(shape, dtype))

    def step(p: Params, ids: Array, labels: Array) -> tuple[Params, Array]:
        weights = [w.requires_grad_() for w in p.values()]
        logits = peer.gpt_logits(p, ids, layers, heads, rms_norm, attention, gelu)
        loss = functional.cross_entropy(logits.flatten(0, 1), labels.flatten().long())
        grads = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            return {name: p[name] - peer.LEARNING_RATE * g for name, g in zip(p, grads, strict=True)}, loss

    return step, *peer.gpt_arguments(make, layers, width, seq, batch, vocab)


def matmul(m: int, k: int, n: int) -> float:
    return on_normals(torch.matmul, (m, k), (k, n))


def conv(n: int, channels: int, side: int, filters: int) -> float:
    return on_normals(partial(functional.conv2d, padding=1), (n, channels, side, side), (filters, channels, 3, 3))


WORKLOADS: dict[str, Callable[..., float]] = {
    "matmul": matmul,
    "matmul_skinny": matmul,
    "elementwise": lambda *s: on_normals(lambda a, b, c: torch.tanh(a * b + c) * torch.sigmoid(a), s, s, s),
    "softmax": lambda *s: on_normals(lambda x: x.softmax(-1), s),
    "layer_norm": lambda m, n: on_normals(lambda x, g, b: functional.layer_norm(x, (n,), g, b), (m, n), (n,), (n,)),
    "attention": lambda *s: on_normals(attention, s, s, s),
    "conv": conv,
    "eager": lambda n: timed(peer.chain, normal(n), normal(n) * 0.1),
    "train": lambda *size: timed(*training(*size)),
}

if __name__ == "__main__":
    peer.main(WORKLOADS, training)
