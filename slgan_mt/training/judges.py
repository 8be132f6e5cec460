"""The discriminator's file in a run's folder. Tagging never needs it, and `slgan audit` does."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from slgan_mt.config import GanConfig
from slgan_mt.data.batch import Batch
from slgan_mt.errors import InputError
from slgan_mt.model.discriminator import JudgeHead
from slgan_mt.model.encoder import described_encoder
from slgan_mt.tagging.store import Blueprint, Weights

FORMAT_VERSION = "1"


class Judges(nn.Module):
    """A trained discriminator without its noise. Its parts have the names that they have in `Slgan`."""

    def __init__(self, blueprint: Blueprint, gan: GanConfig) -> None:
        super().__init__()
        self.judge_encoder = described_encoder(blueprint.encoder, layers=gan.layers)
        self._by_task = {
            name: JudgeHead(self.judge_encoder.width, len(tags), replace(gan, alpha=0))
            for name, tags in blueprint.tasks.items()
        }
        self.judges = nn.ModuleList(self._by_task.values())

    def forward(self, batch: Batch[Tensor], task: str, logits: Tensor, path: Tensor) -> Tensor:
        """For each tag of the path, the surprisal of its being right. The task is the batch's first."""
        judge = self._by_task[task]
        verdicts = judge(self.judge_encoder(batch), judge.streams(logits, path), batch.tasks[0])
        return -verdicts[:, 1].log_softmax(-1)[:, 0]


def save_judges(path: Path, gan: GanConfig, slgan_weights: Weights) -> None:
    weights = {name: weight for name, weight in slgan_weights.items() if not name.startswith("generator.")}
    save_file(weights, path, {"format_version": FORMAT_VERSION, "gan": json.dumps(asdict(gan))})
    shutil.copymode(path.with_name("config.yaml"), path)  # safetensors lets only the owner read


def load_judges(path: Path, blueprint: Blueprint, device: torch.device) -> Judges:
    try:
        with safe_open(path, "pt") as file:
            facts = file.metadata() or {}
        if (version := facts.get("format_version")) != FORMAT_VERSION:
            raise ValueError(f"its format version is {version}, and this slgan-mt reads version {FORMAT_VERSION}")
        judges = Judges(blueprint, GanConfig(**json.loads(facts["gan"])))
        judges.load_state_dict(load_file(path), assign=True)
    except (OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise InputError(f"Cannot load the discriminator {path}: {str(error)[:300]}") from None
    return judges.to(device).eval()
