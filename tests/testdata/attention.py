"""Writes kernels.json: what PyTorch computes for attention's options and for a grouped matmul, with the gradients.

    python attention.py > kernels.json

Each input is a wave, so that the tests can make the same ones. Rows are computed one by one, on only their own keys
or matrix, and so share no masks or sorting with our formulas.
"""

import json
import math
from typing import Any

import torch
from torch.nn.functional import linear, scaled_dot_product_attention

ATTENTION = [
    dict(window=2),
    dict(window=3, causal=True, softcap=0.5),
    dict(chunk=2),
    dict(chunk=4, causal=True, lengths=[6, 4]),
    dict(lengths=[1, 5], causal=True, sinks=True),
    dict(lengths=[0, 3], bias=[2, 1, 6]),
    dict(window=3, chunk=5, causal=True, softcap=2, sinks=True, bias=[2, 2, 3, 6], lengths=[5, 6], scale=0.9),
]
GROUPS = [[2, 0], [2, 3], [0, 2]]  # No row visits group 1.


def wave(shape: list[int], phase: int) -> torch.Tensor:
    return (torch.arange(math.prod(shape)) + phase).double().sin().reshape(shape).requires_grad_()


def record(result: torch.Tensor, inputs: dict[str, torch.Tensor]) -> dict[str, list[float]]:
    (result * wave(list(result.shape), 9)).sum().backward()
    tensors = dict(result=result, **{name: x.grad for name, x in inputs.items()})
    return {name: [round(value, 6) for value in x.flatten().tolist()] for name, x in tensors.items()}


def visible_keys(position: int, length: int, case: dict[str, Any]) -> list[int]:
    keys = range(min(position + 1, length) if case.get("causal") else length)
    window, chunk = case.get("window", math.inf), case.get("chunk")
    return [j for j in keys if abs(j - position) < window and (not chunk or j // chunk == position // chunk)]


def attend_one(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, bias: torch.Tensor, sink: torch.Tensor | None,
               case: dict[str, Any]) -> torch.Tensor:
    scale = case.get("scale", len(q) ** -0.5)
    if sink is None and "softcap" not in case:
        return scaled_dot_product_attention(q[None], k, v, bias[None], scale=scale)[0]
    scores = k @ q * scale
    if "softcap" in case:
        scores = torch.tanh(scores / case["softcap"]) * case["softcap"]
    logits = scores + bias if sink is None else torch.cat([scores + bias, sink[None]])
    return logits.softmax(0)[: len(k)] @ v


def attention(case: dict[str, Any]) -> dict[str, Any]:
    q, k, v = wave([2, 2, 3, 2], 1), wave([2, 1, 6, 2], 2), wave([2, 1, 6, 1], 3)
    inputs = dict(q=q, k=k, v=v)
    if "bias" in case:
        inputs["bias"] = wave(case["bias"], 4)
    if "sinks" in case:
        inputs["sinks"] = wave([2], 5)
    bias = inputs.get("bias", torch.zeros(()).double()).expand(2, 2, 3, 6)
    result = torch.zeros(2, 2, 3, 1).double()
    for row, length in enumerate(case.get("lengths", [6, 6])):
        for head, sink in enumerate(inputs.get("sinks", [None, None])):
            for i in range(3):
                keys = visible_keys(length - 3 + i, length, case)
                if keys:
                    own = q[row, head, i], k[row, 0, keys], v[row, 0, keys], bias[row, head, i, keys]
                    result[row, head, i] = attend_one(*own, sink, case)
    return dict(options=case, expected=record(result, inputs))


def grouped_matmul(rows_each: int, transposed: bool) -> dict[str, Any]:
    x, w = wave([3, rows_each, 3], 1), wave([4, 2, 3] if transposed else [4, 3, 2], 2)
    weights = w if transposed else w.mT
    rows = [linear(x[i, j % rows_each], weights[g]) for i, groups in enumerate(GROUPS) for j, g in enumerate(groups)]
    expected = record(torch.stack(rows).reshape(3, 2, 2), dict(x=x, w=w))
    return dict(x=list(x.shape), w=list(w.shape), groups=GROUPS, transposed=transposed, expected=expected)


cases = dict(attention=list(map(attention, ATTENTION)), grouped=[grouped_matmul(1, True), grouped_matmul(2, False)])
print(json.dumps(cases, separators=(",", ":")).replace("}},{", "}},\n{"))
