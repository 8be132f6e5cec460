"""Train one run under each of several DeepSpeed files and keep both players' weights. test_ranks.py launches it."""

import json
import sys
from pathlib import Path

import psutil
from safetensors.torch import save_file

from slgan_mt.config import load_config, load_ds_config
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.training.distributed.process_group import ProcessGroup
from slgan_mt.training.distributed.supervision import StopRequest
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.trainer import Trainer

VARIANTS = {
    "zero1": ("zero1", []),
    "zero2": ("zero2", []),
    "zero2_offload": ("zero2_offload", []),
    "zero3": ("zero3", []),
    **{f"{name}_accumulated": (name, ["train.accumulation=2"]) for name in ("zero2", "zero2_offload", "zero3")},
    **{f"{name}_budgeted": (name, ["train.micro_batch_tokens=48"]) for name in ("zero1", "zero3")},
    "zero2_pytorch_crf": ("zero2", ["train.crf=pytorch-crf"]),
    "zero3_pytorch_crf": ("zero3", ["train.crf=pytorch-crf"]),
}


def train(settings, variant, output, group):
    name, overrides = VARIANTS[variant]
    config, ds_config = load_config(settings, [f"output={output}", *overrides]), load_ds_config(Path(f"{name}.json"))
    if name == "zero3":  # or a tiny model is never really partitioned
        ds_config["zero_optimization"]["stage3_param_persistence_threshold"] = 0
    if name == "zero2":  # or it is one bucket; the embeddings are larger than this, as BERT's are than the default
        ds_config["zero_optimization"]["reduce_bucket_size"] = 4000
        ds_config["zero_optimization"]["round_robin_gradients"] = True  # which must not reorder the weights
    trainer = Trainer(config, ds_config, load_tasks(config)[0], RunFolder(config), group)
    metrics = trainer.run(StopRequest(), lambda epochs: False)
    return {key: weight.cpu().clone() for key, weight in trainer.engine.weights().items()}, metrics


if __name__ == "__main__":
    settings, group = Path(sys.argv[-1]), ProcessGroup()
    for variant in VARIANTS:
        weights, _ = train(settings, variant, settings.parent / variant, group)
        if group.first:
            save_file(weights, settings.parent / f"{variant}.safetensors")
    listening = [each.laddr.ip for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    (settings.parent / f"listening{group.rank}.json").write_text(json.dumps(listening))
