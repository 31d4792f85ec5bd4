"""The programs of everyday.lua in eager PyTorch."""

from collections.abc import Callable

import torch
from torch.nn import functional

import peer
from peer import Array, Operand
from torch_workloads import timed


def grad(loss: Callable[..., Array]) -> Callable[..., object]:
    def by_first(first: Array, *others: Array) -> object:
        first = first.detach().requires_grad_()
        return torch.autograd.grad(loss(first, *others), first)

    return by_first


def strided_conv_loss(x: Array, w: Array) -> Array:
    return (functional.conv2d(x, w, stride=w.shape[2:]) ** 2).sum()


def cnn_loss(first: Array, second: Array, x: Array) -> Array:
    for w in (first, second):
        x = functional.max_pool2d(functional.conv2d(x, w, padding=1).relu(), 2)
    return (x**2).mean()


def rnn_loss(w: Array, h: Array, inputs: Array) -> Array:
    for x in inputs:
        h = torch.tanh(h @ w * 0.05 + x)
    return h.sum()


def row_a_turn_loss(rows: Array, h: Array, ids: Array) -> Array:
    for i in ids:
        h = torch.tanh(h + rows[i])
    return h.sum()


CASES: dict[str, Callable[..., object]] = {
    "sort": torch.sort,
    "topk": lambda x: x.topk(50),
    "embedding": lambda rows, ids: functional.embedding(ids, rows),
    "scatter_add": lambda rows, ids, updates: rows.index_add(0, ids, updates),
    "take_along": lambda x, places: x.gather(1, places),
    "random_normal": torch.randn_like,
    "dropout": lambda x: functional.dropout(x, 0.1),
    "cumsum": lambda x: x.cumsum(-1),
    "concat": lambda x, y: torch.cat([x, y], 1),
    "sum_axis0": lambda x: x.sum(0),
    "softmax_axis0": lambda x: x.softmax(0),
    "integers": lambda x: (x * 3 + 1) % 7,
    "f64_elementwise": lambda x: torch.sqrt(x * x + 1) * torch.exp(-x),
    "log1p": lambda x: x.exp().log1p(),
    "bf16_matvec": lambda x, w: x @ w.T,
    "small_products": torch.matmul,
    "depthwise": lambda x, w: functional.conv2d(x, w, padding=1, groups=x.shape[1]),
    "strided_conv_grad": grad(strided_conv_loss),
    "cnn_grad": grad(cnn_loss),
    "rnn_grad": grad(rnn_loss),
    "row_a_turn_grad": grad(row_a_turn_loss),
    "solve": torch.linalg.solve,
    "svd": lambda a: torch.linalg.svd(a, full_matrices=False),
}


def time_case(name: str, operands: list[Operand]) -> float:
    tensors = []
    for values, dtype in operands:
        is_index = dtype == "int32" and name != "integers"  # PyTorch indexes with 64 bits.
        tensors.append(torch.tensor(values, dtype=torch.int64 if is_index else getattr(torch, dtype)))
    return timed(CASES[name], *tensors)


if __name__ == "__main__":
    peer.everyday_main(time_case)
