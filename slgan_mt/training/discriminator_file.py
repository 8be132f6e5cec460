"""The discriminator's file in a run's folder. Tagging never needs it, and `slgan audit` does."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from slgan_mt.config import GanConfig
from slgan_mt.errors import InputError
from slgan_mt.model.discriminator import Discriminator
from slgan_mt.model.encoder import described_encoder
from slgan_mt.storage.spec import ModelSpec, Weights

FORMAT_VERSION = "1"


def saved_name(name: str) -> str:
    """The key that a parameter of `Slgan` has in this file and in checkpoints."""
    return name.replace("discriminator.encoder.", "judge_encoder.").replace("discriminator.heads.", "judges.")


def save_discriminator(path: Path, gan: GanConfig, saved: Weights) -> None:
    save_file(saved, path, {"format_version": FORMAT_VERSION, "gan": json.dumps(asdict(gan))})
    shutil.copymode(path.with_name("config.yaml"), path)  # safetensors lets only the owner read


def load_discriminator(path: Path, spec: ModelSpec, device: torch.device) -> Discriminator:
    try:
        with safe_open(path, "pt") as file:
            facts = file.metadata() or {}
        if (version := facts.get("format_version")) != FORMAT_VERSION:
            raise ValueError(f"its format version is {version}, and this slgan-mt reads version {FORMAT_VERSION}")
        return built_discriminator(spec, GanConfig(**json.loads(facts["gan"])), load_file(path)).to(device)
    except (KeyError, OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise InputError(f"Cannot load the discriminator {path}: {str(error)[:300]}") from None


def built_discriminator(spec: ModelSpec, gan: GanConfig, saved: Weights) -> Discriminator:
    """From weights under their saved names. It adds no noise to its streams."""
    backbone, tag_counts = described_encoder(spec.encoder, layers=gan.layers or None), map(len, spec.heads.values())
    module = Discriminator(backbone if gan.layers else None, backbone.width, tag_counts, replace(gan, alpha=0))
    module.load_state_dict(
        {name: saved[saved_name(f"discriminator.{name}")] for name in module.state_dict()}, assign=True
    )
    return module.eval()
