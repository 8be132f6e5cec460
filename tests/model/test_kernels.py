"""Each Triton kernel against its plain twin. The CRF's are in test_crf.py."""

import sys

import pytest
import torch
from torch.testing import assert_close

from slgan_mt.encoding.batch import Shape
from slgan_mt.model.encoder import EncoderSizes, Layer
from slgan_mt.model.hardware import to_device
from slgan_mt.model.ops import attend
from slgan_mt.training.distributed.flat import FlatModel
from slgan_mt.training.distributed.optimizer import plain_update

from launch import finish, start
from tiny import EXACT, sequences, tiny_run, training_batch

pytest.importorskip("triton")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
pytestmark = pytest.mark.gpu
DTYPES = [torch.float32, torch.bfloat16, torch.float16]
TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 2e-2, torch.float16: 3e-3}


def assert_near(actual, expected, tolerance):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.float() - wanted.float()).norm() <= tolerance * wanted.float().norm()


def value_and_gradients(output, inputs):
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output)
    return output, *torch.autograd.grad(output, inputs, direction)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [5, 64, 200, 512])
def test_attention(device, use_kernels, width, dtype):
    batch = sequences([35, 0, 1, 7], device)
    qkv = torch.randn(43, 3, 2, width, device=device, requires_grad=True)
    use_kernels(False)
    expected = value_and_gradients(attend(qkv, batch), qkv)
    use_kernels(True)
    assert_near(value_and_gradients(attend(qkv.to(dtype), batch), qkv), expected, TOLERANCE[dtype])


def test_the_widest_attention_fits_the_shared_memory_of_sm_86():
    program = """
import triton
from triton.backends.compiler import GPUTarget
from slgan_mt.model.kernels import attention
for dtype, size in (("fp32", 4), ("bf16", 2)):
    sizes = attention.tiling(512, size)
    options = {key: sizes.pop(key) for key in ("num_warps", "num_stages")}
    constants = sizes | {"HEADS": 2, "RATE": 0.0, "seed": None}
    types = dict.fromkeys(constants, "constexpr") | {"offsets": "*i64", "totals": "*fp32"}
    signature = {name: types.get(name, f"*{dtype}") for name in attention._backward.arg_names}
    source = triton.compiler.ASTSource(attention._backward, signature, constants)
    print("shared", triton.compile(source, GPUTarget("cuda", 86, 32), options).metadata.shared)
"""
    output = finish(start(sys.executable, "-c", program, TRITON_INTERPRET="0"))
    shared = [int(line.split()[1]) for line in output.splitlines() if line.startswith("shared")]
    assert len(shared) == 2 and max(shared) <= 101_376


def test_kernels_are_launched_on_the_device_of_their_tensors(device, use_kernels, monkeypatch):
    entered, device_of = [], torch.cuda.device_of
    monkeypatch.setattr(torch.cuda, "device_of", lambda tensor: (entered.append(tensor), device_of(tensor))[1])
    use_kernels(True)
    place = torch.device("cuda", torch.cuda.device_count() - 1) if device.type == "cuda" else device
    qkv = torch.randn(5, 3, 1, 16, device=place)
    output = attend(qkv, sequences([5], place))
    use_kernels(False)
    assert_close(output, attend(qkv, sequences([5], place)))
    assert [tensor.data_ptr() for tensor in entered] == [qkv.data_ptr()]


@pytest.mark.parametrize("dtype", DTYPES)
def test_layer(device, use_kernels, dtype):
    layer = Layer(EncoderSizes(0, 0, 48, width=48, inner=80, heads=2, layers=1, epsilon=1e-12)).to(device)
    for parameter in layer.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    hidden, batch = torch.randn(45, 48, device=device, requires_grad=True), sequences([9, 36], device)
    use_kernels(False)
    expected = value_and_gradients(layer(hidden, batch, 0.0), [hidden, *layer.parameters()])
    use_kernels(True)
    actual = value_and_gradients(layer.to(dtype)(hidden.to(dtype), batch, 0.0), [hidden, *layer.parameters()])
    assert_near(actual, expected, TOLERANCE[dtype])


def test_backward_repeats_the_dropout_of_forward(device, use_kernels):
    use_kernels(True)
    layer = Layer(EncoderSizes(0, 0, 16, width=16, inner=16, heads=1, layers=1, epsilon=1e-12)).to(device)
    hidden, batch = torch.randn(40, 16, device=device, requires_grad=True), sequences([5, 35], device)
    weights = torch.randn_like(hidden)

    def loss(values, seed=1):
        torch.manual_seed(seed)
        return (layer(values, batch, 0.3) * weights).sum()

    (gradient,) = torch.autograd.grad(loss(hidden), hidden)
    nudge = 0.02 * gradient / gradient.norm()
    assert_close((loss(hidden + nudge) - loss(hidden - nudge)) / 0.04, gradient.norm(), rtol=2e-3, atol=0)
    assert loss(hidden, seed=2) != loss(hidden)


def test_dropout_has_its_rate_and_no_pattern(device, use_kernels):
    use_kernels(True)
    qkv = torch.zeros(64, 3, 4, 64, device=device)
    qkv[:, 2] = torch.eye(64, device=device)[:, None]  # the output is then the attention weights themselves
    first, second = (attend(qkv, sequences([64], device), 0.25) * 64 for _ in range(2))
    assert first.mean().item() == pytest.approx(1, abs=0.02)
    dropped = first == 0
    assert dropped.float().mean().item() == pytest.approx(0.25, abs=0.015)
    for other in (second == 0, *(dropped.roll(1, axis) for axis in range(3))):
        assert (dropped & other).float().mean().item() == pytest.approx(0.25**2, abs=0.01)


@pytest.mark.parametrize("divisor", [1.0, 3.0, float("inf"), float("nan")])
def test_adamw(device, divisor):
    from slgan_mt.model.kernels.adamw import adamw_update

    start, results = torch.rand(4, 3000, device=device), []
    for update in (adamw_update, plain_update):
        state = start.clone()
        update(*state, start.new_tensor(divisor), step=3, lr=0.1, weight_decay=0.2, betas=(0.9, 0.999), eps=1e-6)
        results.append(state[[0, 2, 3]])
    assert_close(*results)
    assert torch.equal(results[0], start[[0, 2, 3]]) == (not divisor < 4)


@pytest.mark.parametrize("fusion", ["aligned", "paper"])
def test_the_whole_fast_path_gives_the_plain_loss_and_gradients(encoder, device, use_kernels, fusion):
    _, model, spec, examples = tiny_run(encoder, *EXACT, f"gan.fusion={fusion}", "window=12")
    # Interpreted kernels are slow. The last of these short sentences still takes several windows.
    examples = sorted(examples, key=lambda example: len(example.pieces.ids))
    examples = [*examples[:2], next(example for example in examples if len(example.pieces.windows) > 1)]
    model.to(device)
    del examples[0].targets[0]
    for example in examples:
        del example.targets[2]
    results = []
    for shape in (None, Shape.fitting(examples)):
        use_kernels(shape is not None)
        loss, measures = model(to_device(training_batch(examples, spec, shape), device))
        results.append([loss, measures, *torch.autograd.grad(loss, list(model.parameters()))])
    assert_close(*results, rtol=1e-4, atol=1e-5)


@needs_gpu
@pytest.mark.parametrize("settings", [EXACT, []], ids=["exact", "with dropout and noise"])
def test_replayed_graphs_give_the_eager_loss_and_gradients(encoder, device, settings):
    _, model, spec, examples = tiny_run(encoder, *settings)
    flat = FlatModel(model, list(model.parameters())).to(device)
    groups = [examples[start : start + size] for start in (0, 50, 100) for size in (2, 9, 30, 9)]
    results = []
    for graphs in (False, True):
        flat.bind(graphs)
        results.append([])
        for seed, group in enumerate(groups):
            torch.manual_seed(seed)
            loss, measures = flat([training_batch(group, spec, Shape.fitting(group))], 1.0)
            results[-1].append([each.clone() for each in (measures, *torch.autograd.grad(loss, flat.weights))])
    assert flat.step.enabled
    assert_close(*results)
