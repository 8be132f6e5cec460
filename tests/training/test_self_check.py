"""The guard of the GPU path must pass what is sound, catch what is not, and leave all ranks on one path."""

import json
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from slgan_mt import Tagger
from slgan_mt.encoding.batch import Shape
from slgan_mt.errors import InputError
from slgan_mt.model import hardware, verification
from slgan_mt.model.encoder import EncoderSizes
from slgan_mt.training.batching import default_token_budget
from slgan_mt.training.distributed import engine, preflight
from slgan_mt.training.distributed.cuda_graphs import CudaGraphStep
from slgan_mt.training.distributed.process_group import ProcessGroup

from forked import Launch
from taggers import MODEL
from tiny import EXACT, FEW, tiny_run, tiny_settings, training_batch

CPU = torch.device("cpu")
BERT_BASE = EncoderSizes(0, 0, 768, width=768, inner=3072, heads=12, layers=1, epsilon=1e-12)


@pytest.mark.gpu
def test_sound_kernels_pass_in_bf16_at_the_size_of_bert(device, use_kernels, request, monkeypatch):
    use_kernels(True)
    for seed in range(request.config.getoption("batches")):
        lengths = np.random.default_rng(seed).integers([33, 0], [48, 8]).tolist()
        monkeypatch.setattr(verification, "LENGTHS", lengths if seed else verification.LENGTHS)
        checks = [
            verification.layer_check(BERT_BASE, 0.1, device, torch.bfloat16, seed),
            verification.attention_check(2, 200, device, torch.bfloat16, seed),
            verification.crf_check(13, device, seed),
        ]
        assert verification.first_fault(checks) == ""


def scaled(index):
    """Spoils one of a function's results by 5%, or one of q, k and v in a fused gradient."""

    def spoiled(function, *arguments):
        results = function(*arguments)
        (results[:, index] if torch.is_tensor(results) else results[index]).mul_(1.05)
        return results

    return spoiled


def other_seed(function, *arguments):
    seed = arguments[-1]
    return function(*arguments[:-1], seed if seed is None else seed + 1)


def wrong_path(function, emissions, *others):
    path = function(emissions, *others)
    path[::20] = (path[::20] + 1) % emissions.shape[1]
    return path


FAULTS = {
    "none": ("layer.attention_forward", lambda function, *arguments: function(*arguments), ""),
    "attention": ("layer.attention_forward", scaled(0), "encoder layer"),
    **{f"d_{part}": ("layer.attention_backward", scaled(index), "encoder layer") for index, part in enumerate("qkv")},
    "attention's mask": ("layer.attention_backward", other_seed, "encoder layer"),
    **{f"norm {index}": ("layer.add_norm_forward", scaled(index), "encoder layer") for index in range(3)},
    **{f"d_norm {index}": ("layer.add_norm_backward", scaled(index), "encoder layer") for index in range(3)},
    "norm's mask": ("layer.add_norm_backward", other_seed, "encoder layer"),
    "discriminator": ("attention.attention_forward", scaled(0), "in attention the output"),
    "d_discriminator": ("attention.attention_backward", scaled(1), "in attention the gradient of keys"),
    "messages": ("crf.messages", scaled(0), "marginals"),
    "partition": ("crf.messages", scaled(1), "log-partition"),
    "d_emissions": ("crf.gradients", scaled(0), "emissions"),
    "d_transitions": ("crf.gradients", scaled(1), "transitions"),
    "path": ("crf.best_path", wrong_path, "best path"),
    "adamw": ("adamw.adamw_update", lambda function, *each, lr, **rest: function(*each, lr=1.05 * lr, **rest), "AdamW"),
    "compiler": ("layer.attention_forward", lambda *_: 1 / 0, "ZeroDivisionError"),
}


@pytest.fixture(scope="module")
def small(encoder):
    return tiny_run(encoder, *FEW[:2])[:2]  # segmentation alone


@pytest.mark.gpu
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught_in_bf16(small, device, use_kernels, monkeypatch, capsys, fault):
    use_kernels(True)
    place, spoil, cause = FAULTS[fault]
    module, name = place.split(".")
    kernels = import_module(f"slgan_mt.model.kernels.{module}")
    monkeypatch.setattr(kernels, name, partial(spoil, getattr(kernels, name)))
    config, model = small
    alone = SimpleNamespace(device=device, first=True, gather=lambda value: [value])
    preflight.agree_on_kernels(model, config, alone, torch.bfloat16)
    assert hardware.runs_kernels(device) == (not cause)
    assert cause in capsys.readouterr().err


def record_on_a_cpu(step, batch, fault=None):
    """Stands in for a recording, which needs a GPU."""
    if fault == "fails":
        raise RuntimeError("operation not permitted when stream is capturing")
    return lambda new: step._function(hardware.to_device(batch if fault == "stale" else new, CPU))


@pytest.mark.parametrize("fault", [None, "stale", "fails"])
def test_each_graph_is_checked_on_a_new_batch_and_a_wrong_one_costs_no_step(encoder, monkeypatch, capsys, fault):
    _, model, spec, examples = tiny_run(encoder)
    calls = []

    def function(batch):
        calls.append(batch)
        return {"measures": model(batch)[1]}

    monkeypatch.setattr(CudaGraphStep, "_record", lambda *each: record_on_a_cpu(*each, fault))
    graphs, eager = (CudaGraphStep(function, CPU, enabled) for enabled in (True, False))
    for seed in range(4):
        batch, results = training_batch(examples[seed : seed + 2], spec, Shape(256, 8, 64)), []
        for step in (graphs, eager):
            torch.manual_seed(seed)
            results.append(step(batch))
        assert_close(*results)
    assert graphs.enabled == (fault is None) == ("without CUDA graphs" not in capsys.readouterr().err)
    assert len(calls) == 8 + 2 * (fault != "fails")  # two replays were compared, and no more


def spoil_second_rank(what, rank):
    if what == "graphs":
        engine.replayable = lambda *_: True
        CudaGraphStep._record = lambda *each: record_on_a_cpu(*each, "stale" if rank else None)
    else:
        hardware._supports_triton = lambda device: True
        preflight.first_fault = lambda checks: "it is spoilt" * rank


@pytest.mark.parametrize("what", ["kernels", "graphs"])
def test_all_ranks_leave_the_fast_path_when_one_must(encoder, tmp_path, what):
    settings = [*tiny_settings(encoder), *FEW, *EXACT, "train.epochs=1"]
    output = Launch(2, *settings, f"output={tmp_path}/run", prepare=partial(spoil_second_rank, what)).finish()
    Launch(2, *settings, f"output={tmp_path}/plain").finish()
    assert "Triton kernels off, CUDA graphs off" in output
    assert json.loads((tmp_path / "run/launches.jsonl").read_bytes())[what] is False
    assert_close(*(load_file(tmp_path / name / "model/model.safetensors") for name in ("run", "plain")))


def test_a_graph_is_sized_by_its_own_batch(encoder):
    examples = sorted(tiny_run(encoder)[3], key=lambda example: len(example.pieces.ids))
    assert Shape.fitting(examples[:4]).longest == 64
    long = replace(examples[0], pieces=examples[0].pieces._replace(windows=[100]))
    assert Shape.fitting([*examples[:4], long]).longest == 128


@pytest.mark.parametrize(
    ("available", "capability", "advice"), [(False, (9, 0), "driver 580 or later"), (True, (7, 0), "needs 7.5")]
)
def test_a_gpu_that_torch_cannot_use_is_named_with_what_to_install(monkeypatch, capsys, available, capability, advice):
    monkeypatch.delenv("DS_ACCELERATOR", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    answers = {"device_count": 1, "is_available": available, "get_device_capability": capability}
    answers |= {"get_arch_list": ["sm_75", "sm_90a", "sm_120", "compute_120"], "get_device_name": "Tesla V100"}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    for start in (ProcessGroup, partial(Tagger.from_pretrained, MODEL, "cuda")):
        with pytest.raises(InputError, match=f"{advice}.*pip install.*cu126"):
            start()
    assert Tagger.from_pretrained(MODEL).device == CPU and advice in capsys.readouterr().err


def test_the_token_budget_follows_the_models_size_and_its_share_of_the_gpu(monkeypatch):
    def budget(width, depth, weights, device="cuda", share=1.0):
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=24e9))
        monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda _: share)
        generator = SimpleNamespace(encoder=SimpleNamespace(width=width, depth=depth))
        parameters = [torch.empty(weights, device="meta")]
        model = SimpleNamespace(generator=generator, discriminator=None, parameters=lambda: parameters)
        return default_token_budget(model, torch.device(device))

    base, large = (768, 15, 140_000_000), (1024, 27, 390_000_000)
    assert budget(*base) > 2 * budget(*base, share=0.5) > 4096
    assert budget(*base) > 4 * budget(*large) > 4096
    assert budget(*base, "cpu") == 4096 > 2 * budget(*large, "cpu")
