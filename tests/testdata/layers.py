"""Writes layers.json: what PyTorch computes for ops, layers and optimisers, with the gradients.

    python layers.py > layers.json

Each input is a wave, so that the tests can make the same ones. A case has a name, the shapes of its inputs, and the
further arguments that tlua takes. Its gradients are those of the sum of each result times another wave.
"""

import json
import math
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor, fft
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.set_default_dtype(torch.float64)


def wave(shape: list[int] | torch.Size, phase: int) -> Tensor:
    return (torch.arange(math.prod(shape)) + phase).double().sin().reshape(shape)


def rounded(x: Tensor) -> list[float]:
    return [round(number, 6) for number in x.flatten().tolist()]


def case(name: str, shapes: list[list[int]], args: list[Any], f: Callable[..., Any], size: int = 1) -> dict[str, Any]:
    inputs = [(size * wave(shape, phase)).requires_grad_() for phase, shape in enumerate(shapes, 1)]
    results = f(*inputs)
    results = [results] if isinstance(results, Tensor) else list(results)
    torch.stack([(y * wave(y.shape, 10 * i)).sum() for i, y in enumerate(results, 1)]).sum().backward()
    return dict(
        name=name,
        shapes=shapes,
        args=args,
        size=size,
        result_shapes=[list(y.shape) for y in results],
        results=[rounded(y) for y in results],
        gradients=[rounded(x.grad) for x in inputs if x.grad is not None],
    )


def parts(z: Tensor) -> tuple[Tensor, Tensor]:
    return z.real, z.imag


def convolutions() -> list[dict[str, Any]]:
    line, image = [[2, 2, 5], [2, 2, 2]], [[1, 2, 4, 3], [2, 2, 3, 2]]
    upsampling: dict[str, Any] = dict(stride=[2, 3], padding=1, output_padding=[1, 0], dilation=[1, 2], groups=2)
    return [
        case("conv1d", line, [dict(stride=2, padding=1)], lambda x, w: F.conv1d(x, w, stride=2, padding=1)),
        case("conv1d", line, [dict(padding=[[1, 0]])], lambda x, w: F.conv1d(F.pad(x, (1, 0)), w)),
        case("conv2d", image, [dict(padding="same")], lambda x, w: F.conv2d(x, w, padding="same")),
        case(
            "conv2d",
            image,
            [dict(padding=1, padding_mode="reflect", stride=2)],
            lambda x, w: F.conv2d(F.pad(x, (1, 1, 1, 1), "reflect"), w, stride=2),
        ),
        case("conv_transpose1d", line, [dict(stride=3)], lambda x, w: F.conv_transpose1d(x, w, stride=3)),
        case(
            "conv_transpose1d",
            [[1, 2, 3], [2, 1, 4]],
            [dict(stride=2, padding="same")],
            lambda x, w: F.conv_transpose1d(x, w, stride=2, padding=1),
        ),
        case(
            "conv_transpose2d",
            [[1, 2, 2, 2], [2, 1, 3, 2]],
            [upsampling],
            lambda x, w: F.conv_transpose2d(x, w, **upsampling),
        ),
    ]


def resamplings() -> list[dict[str, Any]]:
    image, widths = [[1, 1, 4, 5]], [[0, 0], [0, 0], [2, 0], [1, 3]]
    window: dict[str, Any] = dict(stride=2, padding=1)
    unpadded: dict[str, Any] = dict(window, count_include_pad=False)

    def pad(mode: str, theirs: str) -> dict[str, Any]:
        return case("pad", image, [widths, dict(mode=mode)], lambda x: F.pad(x, (1, 3, 2, 0), theirs))

    def bilinear(size: list[int], corners: bool) -> dict[str, Any]:
        args = [size, dict(method="bilinear", align_corners=corners)]
        return case("resize", image, args, lambda x: F.interpolate(x, size, mode="bilinear", align_corners=corners))

    return [
        pad("reflect", "reflect"),
        pad("edge", "replicate"),
        pad("wrap", "circular"),
        case("max_pool1d", [[2, 6]], [3, window], lambda x: F.max_pool1d(x, 3, **window)),
        case("avg_pool1d", [[2, 6]], [3, window], lambda x: F.avg_pool1d(x, 3, **window)),
        case("max_pool2d", image, [2, window], lambda x: F.max_pool2d(x, 2, **window)),
        case("avg_pool2d", image, [3, window], lambda x: F.avg_pool2d(x, 3, **window)),
        case("avg_pool2d", image, [3, unpadded], lambda x: F.avg_pool2d(x, 3, **unpadded)),
        case("resize", image, [[7, 3]], lambda x: F.interpolate(x, [7, 3], mode="nearest-exact")),
        bilinear([7, 3], False),
        bilinear([1, 8], True),
    ]


def activations() -> list[dict[str, Any]]:
    names = ["softplus", "mish", "selu", "softsign", "relu6", "hardsigmoid", "hardswish", "leaky_relu", "elu", "glu"]
    return [case(name, [[8]], [], getattr(F, name), 7) for name in names] + [
        case("log_sigmoid", [[8]], [], F.logsigmoid, 7),
        case("leaky_relu", [[8]], [0.2], lambda x: F.leaky_relu(x, 0.2)),
        case("elu", [[8]], [0.5], lambda x: F.elu(x, 0.5)),
    ]


def losses() -> list[dict[str, Any]]:
    labels = [2, -100, 0, 1]

    def hard(**options: Any) -> dict[str, Any]:
        args = [labels, dict(options, ignore_index=-100)]
        return case("cross_entropy", [[4, 3]], args, lambda x: F.cross_entropy(x, torch.tensor(labels), **options))

    def soft(**options: Any) -> dict[str, Any]:
        return case("cross_entropy", [[4, 3], [4, 3]], [options], lambda x, p: F.cross_entropy(x, p, **options))

    return [
        hard(reduction="none"),
        hard(reduction="mean", label_smoothing=0.1),
        soft(reduction="none"),
        soft(reduction="sum", label_smoothing=0.3),
    ]


def transforms() -> list[dict[str, Any]]:
    pair = [[2, 4], [2, 4]]
    return [
        case("rfft", [[2, 6]], [], lambda x: parts(fft.rfft(x))),
        case("rfft", [[5, 2]], [0, dict(n=7)], lambda x: parts(fft.rfft(x, 7, 0))),
        case("rfft", [[67]], [], lambda x: parts(fft.rfft(x))),
        case("irfft", pair, [], lambda re, im: fft.irfft(torch.complex(re, im))),
        case("irfft", pair, [dict(n=5)], lambda re, im: fft.irfft(torch.complex(re, im), 5)),
        case("fft", pair, [], lambda re, im: parts(fft.fft(torch.complex(re, im)))),
        case("ifft", pair, [0], lambda re, im: parts(fft.ifft(torch.complex(re, im), dim=0))),
    ]


def batch_norm(training: bool) -> dict[str, Any]:
    def apply(x: Tensor, scale: Tensor, bias: Tensor) -> list[Tensor]:
        mean, variance = torch.tensor([0.5, -1]), torch.tensor([2, 0.25])
        return [F.batch_norm(x, mean, variance, scale, bias, training), mean, variance]

    return case("nn.batch_norm", [[5, 2, 2], [2], [2]], [dict(training=training)], apply)


def recurrent(name: str, gates: int, lengths: list[int], reverse: bool) -> dict[str, Any]:
    """A reversed layer is the second half of a bidirectional one."""
    layer = getattr(torch.nn, name.upper())(3, 2, batch_first=True, bidirectional=True)

    def apply(x: Tensor, w_in: Tensor, b_in: Tensor, w_hidden: Tensor, b_hidden: Tensor) -> list[Tensor]:
        weights = dict(weight_ih_l0=w_in.T, bias_ih_l0=b_in, weight_hh_l0=w_hidden.T, bias_hh_l0=b_hidden)
        weights |= {key + "_reverse": weight for key, weight in weights.items()}
        packed = pack_padded_sequence(x, torch.tensor(lengths), batch_first=True, enforce_sorted=False)
        outputs, state = torch.func.functional_call(layer, weights, (packed,))
        padded, _ = pad_packed_sequence(outputs, batch_first=True)
        states = state if name == "lstm" else [state]
        return [padded.chunk(2, -1)[reverse], *(each[int(reverse)] for each in states)]

    shapes = [[2, 3, 3], [3, 2 * gates], [2 * gates], [2, 2 * gates], [2 * gates]]
    options = dict(reverse=reverse) if min(lengths) == 3 else dict(reverse=reverse, lengths=lengths)
    return case("nn." + name, shapes, [options], apply)


def layers() -> list[dict[str, Any]]:
    return [
        batch_norm(True),
        batch_norm(False),
        case("nn.group_norm", [[2, 4, 3], [4], [4]], [2], lambda x, scale, bias: F.group_norm(x, 2, scale, bias)),
        recurrent("lstm", 4, [3, 3], False),
        recurrent("lstm", 4, [2, 3], True),
        recurrent("gru", 3, [3, 3], True),
        recurrent("gru", 3, [3, 1], False),
    ]


def trained(optimisers: Callable[[Tensor, Tensor], list[Any]], every: int = 1) -> dict[str, list[float]]:
    """The parameters after six gradients, which are waves squared since a wave's matrix has rank 2."""
    w, b = wave([4, 3], 1).requires_grad_(), wave([3], 2).requires_grad_()
    steppers = optimisers(w, b)
    for i in range(1, 7):
        torch.stack([(p * wave(p.shape, i) ** 2).sum() / every for p in (w, b)]).sum().backward()
        if i % every == 0:
            for stepper in steppers:
                stepper.step()
                stepper.zero_grad()
    return dict(w=rounded(w), b=rounded(b))


@patch.object(Tensor, "bfloat16", Tensor.clone)  # Muon would orthogonalise in bf16, and agree to only two digits.
def training() -> dict[str, Any]:
    adamw, muon = torch.optim.AdamW, torch.optim.Muon
    return dict(
        lr_scale=trained(lambda w, b: [adamw([dict(params=[w]), dict(params=[b], lr=0.025)], lr=0.1)]),
        accumulation=trained(lambda w, b: [adamw([w, b], lr=0.1)], every=3),
        muon=trained(
            lambda w, b: [muon([w], lr=0.1, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"), adamw([b], lr=0.1)]
        ),
    )


cases = convolutions() + resamplings() + activations() + losses() + transforms() + layers()
print(json.dumps(dict(cases=cases, training=training()), separators=(",", ":")).replace('},{"name', '},\n{"name'))
