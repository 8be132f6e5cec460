"""Real ranks against one, and one against plain PyTorch. `--ranks N` checks N, on GPUs if there are that many."""

import ipaddress
import json

import pytest
import torch
import yaml
from safetensors.torch import load_file
from torch.testing import assert_close

from slgan_mt.config import load_config
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.encoding.budgets import balance
from slgan_mt.model.hardware import to_device
from slgan_mt.training.assembly import assemble
from slgan_mt.training.distributed.optimizer import lr_factor
from slgan_mt.training.distributed.process_group import ProcessGroup

from launch import deepspeed, finish
from ranks_main import VARIANTS, train
from tiny import SAMPLE, training_batch

BATCH = 4


@pytest.fixture(scope="module")
def settings(tmp_path_factory, encoder):
    """Tasks on different sentences, some of one character, and a last batch too small for every rank to get one."""
    folder = tmp_path_factory.mktemp("ranks")
    blocks = (SAMPLE / "train.conll").read_text(encoding="utf-8").strip().split("\n\n")
    single = [f"{word}\tNOUN\tB-LOC" for word in "山水天地人"]
    files = {"ws": blocks[:5] + single[:2], "pos": blocks[5:9] + single[2:4], "ner": blocks[9:16] + single[4:]}
    for kind, chosen in files.items():
        (folder / f"{kind}.conll").write_text("\n\n".join(chosen) + "\n", encoding="utf-8")
    tasks = {kind: {"kind": kind, "train": f"{kind}.conll", "dev": str(SAMPLE / "dev.conll")} for kind in files}
    tasks["pos"]["weight"] = 0.5
    run = {
        "encoder": str(encoder),
        "window": 24,
        "tasks": tasks,
        "gan": {"alpha": 0, "layers": 1, "middle_size": 16, "lambda_": 0.5},
        "train": {"epochs": 1, "batch_size": BATCH, "dropout": 0, "precision": "fp32", "lr": 5e-4, "weight_decay": 0.1},
    }
    (folder / "run.yaml").write_text(yaml.safe_dump(run))
    return folder / "run.yaml"


@pytest.fixture(scope="module")
def one_rank(settings):
    return train(settings, "zero2", settings.parent / "alone", ProcessGroup())


@pytest.fixture(scope="module")
def many_ranks(settings, request):
    finish(deepspeed(request.config.getoption("ranks"), "tests/ranks_main.py", settings))
    return settings.parent


@pytest.mark.gpu
def test_one_rank_equals_plain_pytorch(settings, one_rank, device):
    config = load_config(settings)
    model, spec, examples, _ = assemble(config, load_tasks(config)[0])
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    groups = []
    for name, parameter in model.to(device).named_parameters():
        rate = 2e-2 if ".crf." in name else 5e-4 if "encoder" in name else 1e-3
        groups.append(
            {"params": parameter, "lr": rate, "weight_decay": 0.1 * (parameter.ndim > 1 and ".crf." not in name)}
        )
    optimizer, order = torch.optim.AdamW(groups, eps=1e-6), examples.take(examples.draw(1, 0, 0))
    batches = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: lr_factor(step, len(batches), 0.1))
    norms = []
    for batch in batches:
        model(to_device(training_batch(batch, spec), device))[0].backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0))
        optimizer.step(), schedule.step(), optimizer.zero_grad()

    assert_close(one_rank[0], model.cpu().state_dict(), rtol=0, atol=1e-5)
    # The comparison means something: weights moved, clipping acted, and the ranks' shares were unlike.
    assert all((one_rank[0][name] - weight).abs().max() > 1e-4 for name, weight in before.items())
    assert max(norms) > 1
    mixes = [[{task for each in share for task in each.targets} for share in balance(batch, 2)] for batch in batches]
    assert sum(first != second for first, second in mixes) >= 3 and mixes[-1][1] == set()


@pytest.mark.parametrize("variant", VARIANTS)
def test_many_ranks_equal_one(many_ranks, one_rank, variant):
    weights, metrics = one_rank
    assert_close(load_file(many_ranks / f"{variant}.safetensors"), weights, rtol=0, atol=1e-5)
    assert json.loads((many_ranks / variant / "metrics.json").read_bytes())["dev"] == metrics["dev"]


@pytest.mark.gpu
@pytest.mark.parametrize("variant", ["zero1", "zero2_offload", "zero3", "zero2_accumulated"])
def test_every_stage_works_on_one_rank(settings, one_rank, variant):
    assert_close(
        train(settings, variant, settings.parent / f"alone_{variant}", ProcessGroup())[0],
        one_rank[0],
        rtol=0,
        atol=1e-5,
    )


def test_ranks_on_one_node_listen_on_loopback_only(many_ranks):
    addresses = [address for path in many_ranks.glob("listening*.json") for address in json.loads(path.read_bytes())]
    assert addresses and all(ipaddress.ip_address(address).is_loopback for address in addresses)
