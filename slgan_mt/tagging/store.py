"""The model folder: safetensors and JSON, with all that is needed to tag."""

import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor

from slgan_mt.data.pieces import Speller
from slgan_mt.data.sentence import Unit
from slgan_mt.data.tags import TagSet
from slgan_mt.errors import InputError

FORMAT_VERSION = 1
Weights = dict[str, Tensor]


class KnownWords:
    """A segmentation task's training words, for R_oov. Only hashes are kept, so a shared model lists no one's name."""

    def __init__(self, hashes: Iterable[int]) -> None:
        self.hashes = frozenset(hashes)

    @staticmethod
    @lru_cache(maxsize=2**17)
    def hash(word: str) -> int:
        return int.from_bytes(blake2b(word.encode(), digest_size=8).digest(), "little", signed=True)

    def __contains__(self, word: object) -> bool:
        return self.hash(word) in self.hashes


@dataclass
class Blueprint:
    """Everything about a model but its weights."""

    encoder: dict[str, Any]
    speller: Speller
    unit: Unit
    tasks: dict[str, TagSet]
    known_words: dict[str, KnownWords]
    reading: dict[str, dict[str, Any]]  # per task, the `column` and `join` that its files were read with


def save_model(folder: Path, blueprint: Blueprint, weights: Mapping[str, Tensor]) -> None:
    """Write beside `folder` and then move, so that an interruption never leaves half a model."""
    draft = folder.with_name(folder.name + ".partial")
    draft.mkdir(exist_ok=True)
    description = {
        "format_version": FORMAT_VERSION,
        "unit": blueprint.unit,
        "window": blueprint.speller.window,
        "unknown_id": blueprint.speller.unknown_id,
        "encoder": blueprint.encoder,
        "tasks": {
            name: {"kind": tags.kind, "labels": tags.labels, "reading": blueprint.reading[name]}
            for name, tags in blueprint.tasks.items()
        },
    }
    (draft / "model.json").write_text(json.dumps(description, ensure_ascii=False, indent=2), encoding="utf-8")
    blueprint.speller.tokenizer.save(str(draft / "tokenizer.json"))
    hashes = {name: torch.tensor(sorted(words.hashes)) for name, words in blueprint.known_words.items()}
    save_file(hashes, draft / "known_words.safetensors")
    save_file(dict(weights), draft / "model.safetensors")
    if folder.exists():
        shutil.rmtree(folder)
    draft.rename(folder)


def load_model(folder: Path) -> tuple[Blueprint, Weights]:
    """Read a model folder, or the one inside a run's folder."""
    if (folder / "model" / "model.json").exists():
        folder /= "model"
    try:
        description = json.loads((folder / "model.json").read_bytes())
        if (version := description.get("format_version")) != FORMAT_VERSION:
            raise ValueError(f"its format version is {version}, and this slgan-mt reads version {FORMAT_VERSION}")
        tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        hashes, weights = load_file(folder / "known_words.safetensors"), load_file(folder / "model.safetensors")
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"Cannot load the model {folder}: {error}") from None
    unit, tasks = description["unit"], description["tasks"]
    blueprint = Blueprint(
        description["encoder"],
        Speller(tokenizer, description["unknown_id"], description["window"]),
        unit,
        {name: TagSet(task["kind"], unit, task["labels"]) for name, task in tasks.items()},
        {name: KnownWords(values.tolist()) for name, values in hashes.items()},
        {name: task["reading"] for name, task in tasks.items()},
    )
    return blueprint, weights
