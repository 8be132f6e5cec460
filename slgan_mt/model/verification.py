"""Compare each kernel with plain torch in fp32, on this very machine, before it is trusted.

The kernels are compiled where they run, for a card and by a Triton that no test may have met. Each is checked alone,
at the model's sizes: over a whole model, bf16's rounding adds up to more than a real fault would show.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from slgan_mt import report
from slgan_mt.encoding.batch import Sequences
from slgan_mt.encoding.ragged import offsets_of
from slgan_mt.model import crf_cpu, hardware
from slgan_mt.model.encoder import EncoderSizes, Layer, PackedEncoder
from slgan_mt.model.generator import Generator
from slgan_mt.model.ops import attend

Outputs = Mapping[str, Tensor]

# Shares of a tensor's norm. bf16 rounding moves one layer's gradients by up to 1%.
HALF_TOLERANCE, FP32_TOLERANCE = 0.025, 0.005
LENGTHS = [37, 0, 1, 6]  # more than a tile, and the edge cases


class Comparison(NamedTuple):
    name: str
    actual: Outputs
    expected: Outputs
    dtype: torch.dtype


def first_fault(comparisons: Iterable[Comparison]) -> str:
    """Empty if the kernels are sound. `comparisons` are computed as they are asked for."""
    try:
        for name, actual, expected, dtype in comparisons:
            if fault := first_difference(actual, expected, FP32_TOLERANCE if dtype.itemsize == 4 else HALF_TOLERANCE):
                return f"in {name} {fault}"
    except Exception as error:  # a compiler can fail in any way, and the plain path needs none
        return f"one failed with {error!r}"
    return ""


def first_difference(actual: Outputs, expected: Outputs, tolerance: float) -> str:
    for name, wanted in expected.items():
        error, size = (each.norm(dtype=torch.float32) for each in (actual[name] - wanted, wanted))
        if not error <= tolerance * size:
            return f"the {name} is off by {error / size:.1%}"
    return ""


def leave_kernels(device: torch.device, fault: str) -> None:
    hardware.plain_devices.add(device)
    report.warn([f"Using the plain torch path, which is slower. The Triton kernels are left out because {fault}."])


def generator_checks(
    generator: Generator, device: torch.device, dtype: torch.dtype, dropout_rate: float = 0.0
) -> Iterator[Comparison]:
    """Backward kernels are checked too, unless gradients are turned off."""
    if isinstance(generator.encoder, PackedEncoder):
        yield layer_check(generator.encoder.sizes, dropout_rate, device, dtype)
        if dropout_rate:  # dev is scored without it, by other builds of the forward kernels
            with torch.no_grad():
                comparison = layer_check(generator.encoder.sizes, 0.0, device, dtype)
            yield comparison
    for tags in sorted({head.crf.num_tags for head in generator.by_task.values()}):
        yield crf_check(tags, device)


def layer_check(
    sizes: EncoderSizes, rate: float, device: torch.device, dtype: torch.dtype, seed: int = 0
) -> Comparison:
    """The reference is given the very dropout masks that the kernels should draw, forward and backward."""
    from slgan_mt.model.kernels.random import draw_seeds, dropout_factors

    random, windows, rows = torch.Generator().manual_seed(seed), _sequences(device), sum(LENGTHS)
    with torch.device("meta"):
        layer = Layer(sizes)
    # Rounded to `dtype` first, so that both paths start from the same numbers.
    weights = {
        name: torch.randn(weight.shape, generator=random) * (weight.shape[1] ** -0.5 if weight.ndim > 1 else 0.5)
        for name, weight in layer.state_dict().items()
    }
    layer.load_state_dict({name: weight.to(device, dtype) for name, weight in weights.items()}, assign=True)
    plain = deepcopy(layer).float()
    hidden, d_output = torch.randn(2, rows, sizes.width, generator=random).to(device, dtype)

    def outputs(module: Layer, output: Tensor) -> Outputs:
        found = _gradients(output, d_output, {"input": hidden, **dict(module.named_parameters())})
        if (fused := found.pop("gradient of qkv.weight", None)) is not None:  # or one part could hide another
            found |= dict(zip(_QKV_GRADIENTS, fused.chunk(3), strict=True))
        return found

    with hardware.forked_rng(device):
        seeds = draw_seeds(3, rate, device)
    with hardware.forked_rng(device):
        actual = outputs(layer, layer(hidden.requires_grad_(), windows, rate))
    on_weights = dropout_factors(seeds[0], rows * sizes.heads, windows.longest, rate, device)
    on_mix, on_down = (dropout_factors(each, rows, sizes.width, rate, device) for each in seeds[1:])
    qkv = plain.qkv(hidden.float()).unflatten(1, (3, sizes.heads, -1))
    context = _plain_attention(qkv, on_weights.unflatten(0, (rows, sizes.heads))).flatten(1)
    middle = plain.mix_norm(hidden + on_mix * plain.mix(context))
    expected = outputs(plain, plain.down_norm(middle + on_down * plain.down(plain.activation(plain.up(middle)))))
    return Comparison("an encoder layer", actual, expected, dtype)


def attention_check(heads: int, width: int, device: torch.device, dtype: torch.dtype, seed: int = 0) -> Comparison:
    random = torch.Generator().manual_seed(seed)
    *parts, d_output = torch.randn(4, sum(LENGTHS), heads, width, generator=random).to(device, dtype)
    inputs = {name: part.requires_grad_() for name, part in zip(("queries", "keys", "values"), parts, strict=True)}
    actual = attend(torch.stack(parts, dim=1), _sequences(device))
    expected = _plain_attention(torch.stack(parts, dim=1).float(), None)
    return Comparison("attention", _gradients(actual, d_output, inputs), _gradients(expected, d_output, inputs), dtype)


def crf_check(tags: int, device: torch.device, seed: int = 0) -> Comparison:
    from slgan_mt.model.kernels import crf

    random, sequences = torch.Generator().manual_seed(seed), _sequences(device)
    shapes = (2, sum(LENGTHS), tags), (tags + 2, tags), (2, len(LENGTHS))
    emissions, transitions, weights = (torch.randn(shape, generator=random).to(device) for shape in shapes)
    results = []
    for backend in (crf, crf_cpu):
        messages, totals = backend.messages(emissions, transitions, sequences)
        found = {"log-partition": totals, "table of marginals": (messages.sum(0) + emissions).softmax(-1).float()}
        found["best path"] = one_hot(backend.best_path(emissions[0], transitions, sequences), tags).float()
        if torch.is_grad_enabled():
            gradients = backend.gradients(emissions, transitions, sequences, messages, weights)
            found["gradient of the emissions"], found["gradient of the transitions"] = gradients
        results.append(found)
    return Comparison("the CRF", results[0], results[1], torch.float32)


_QKV_GRADIENTS = [f"gradient of the {part}' weights" for part in ("queries", "keys", "values")]


def _sequences(device: torch.device) -> Sequences[Tensor]:
    return Sequences(torch.from_numpy(offsets_of(LENGTHS)).to(device), LENGTHS, max(LENGTHS))


def _plain_attention(qkv: Tensor, dropout_factors: Tensor | None) -> Tensor:
    """[rows, 3, heads, width] to [rows, heads, width], with factors [rows, heads, longest] on the weights."""
    outputs = []
    for rows in torch.arange(len(qkv), device=qkv.device).split(LENGTHS):
        query, key, value = qkv[rows].unbind(1)
        weights = (torch.einsum("qhw,khw->qhk", query, key) / qkv.shape[-1] ** 0.5).softmax(-1)
        if dropout_factors is not None:
            weights = weights * dropout_factors[rows, :, : len(rows)]
        outputs.append(torch.einsum("qhk,khw->qhw", weights, value))
    return torch.cat(outputs)


def _gradients(output: Tensor, d_output: Tensor, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The output and, where it has them, its gradients."""
    found = {"output": output.detach()}
    if output.requires_grad:
        gradients = torch.autograd.grad(output, list(inputs.values()), d_output.to(output.dtype))
        found |= {f"gradient of {name}": gradient for name, gradient in zip(inputs, gradients, strict=True)}
    return found
