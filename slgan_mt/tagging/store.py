"""The model folder: safetensors and JSON, with all that is needed to tag."""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from hashlib import blake2b
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor

from slgan_mt.data.pieces import Speller
from slgan_mt.data.sentence import Unit
from slgan_mt.data.tags import TagSet
from slgan_mt.errors import InputError
from slgan_mt.tagging import hub

FORMAT_VERSION = 1
DESCRIPTION, CARD = "model.json", "README.md"
_WEIGHTS, _GRAPH, _CRF = "model.safetensors", "model.onnx", "crf.safetensors"
FILES = (DESCRIPTION, CARD, "tokenizer.json", "known_words.safetensors", _WEIGHTS, _GRAPH, _CRF)
_DRAFT, _ARRIVING = ".slgan-draft", ".slgan-arriving"
_CARD_MARK = "library_name: slgan-mt"
BARE_CARD = f"---\n{_CARD_MARK}\npipeline_tag: token-classification\n---\n\n# An slgan-mt tagger\n"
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


class Graph(NamedTuple):
    """An exported model's encoder and heads. Its only other weights are its CRFs'."""

    precision: str
    onnx: bytes | mmap
    file: Path | None = None  # from which ONNX Runtime starts sooner, and in half the memory

    @staticmethod
    def open(precision: str, path: Path) -> "Graph":
        with path.open("rb") as file:
            return Graph(precision, mmap(file.fileno(), 0, access=ACCESS_READ), path)


@dataclass
class Blueprint:
    """Everything about a model but its torch weights."""

    encoder: dict[str, Any]
    speller: Speller
    unit: Unit
    tasks: dict[str, TagSet]
    known_words: dict[str, KnownWords]
    reading: dict[str, dict[str, Any]]  # per task, the options that its files were read with
    temperatures: dict[str, float] = field(default_factory=dict)  # per task; 1 where there is none
    card: str = BARE_CARD
    graph: Graph | None = None

    def tags(self, task: str) -> TagSet:
        if task not in self.tasks:
            raise InputError(f"The model has no task {task!r}. Its tasks are {', '.join(self.tasks)}.")
        return self.tasks[task]


def save_model(folder: Path, blueprint: Blueprint, weights: Mapping[str, Tensor]) -> None:
    """Replace the model in `folder`, and touch nothing else there. A kill leaves the old model or the new one.

    The files are drafted, and one rename then makes them the model: those still arriving count before the folder's.
    """
    draft = folder / _DRAFT
    try:
        _finish_arrival(folder)
        check_destination(folder, exported=blueprint.graph is not None)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        _write(draft, blueprint, weights)
        draft.rename(folder / _ARRIVING)
        _finish_arrival(folder)
    except (OSError, SafetensorError) as error:
        shutil.rmtree(draft, ignore_errors=True)
        raise InputError(f"Cannot save the model in {folder}: {error}") from None


def check_destination(folder: Path, exported: bool) -> None:
    """Only a model may be replaced, and only by one of its own form: an export cannot give back trained weights."""
    try:
        held = "onnx" in _description(folder)
    except (OSError, ValueError):
        foreign: Sequence[str] = FILES
    else:
        if held != exported:
            raise InputError(f"{folder} holds {'an exported' if held else 'a trained'} model. Choose another folder.")
        foreign = [] if _card(folder) else [CARD]
    if taken := [name for name in foreign if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} is in the way, and is no model's. Choose another folder.")


def load_model(model: str | Path) -> tuple[Blueprint, Weights]:
    """Read a model's folder, its run's, or a model on the hub. An exported one has a `graph`."""
    folder = hub.locate(model, FILES)
    if not _current(folder, DESCRIPTION).exists() and _current(folder / "model", DESCRIPTION).exists():
        folder /= "model"
    file = partial(_current, folder)
    try:
        description = _description(folder)
        unit, tasks, precision = description["unit"], description["tasks"], description.get("onnx")
        tokenizer = Tokenizer.from_buffer(file("tokenizer.json").read_bytes())
        blueprint = Blueprint(
            description["encoder"],
            Speller(tokenizer, description["unknown_id"], description["window"]),
            unit,
            {name: TagSet(task["kind"], unit, task["labels"]) for name, task in tasks.items()},
            {name: KnownWords(each.tolist()) for name, each in load_file(file("known_words.safetensors")).items()},
            {name: task["reading"] for name, task in tasks.items()},
            description.get("temperatures", {}),
            _card(folder) or BARE_CARD,
            Graph.open(precision, file(_GRAPH)) if precision else None,
        )
        return blueprint, load_file(file(_CRF if precision else _WEIGHTS))
    except KeyError as error:
        raise InputError(f"Cannot load the model {model}: its {DESCRIPTION} lacks {error}") from None
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"Cannot load the model {model}: {error}") from None


def _description(folder: Path) -> dict[str, Any]:
    description = json.loads(_current(folder, DESCRIPTION).read_bytes())
    version = description.get("format_version") if isinstance(description, dict) else None
    if version != FORMAT_VERSION:
        raise ValueError(f"its format version is {version}, and this slgan-mt reads version {FORMAT_VERSION}")
    return description


def _card(folder: Path) -> str:
    """The README, if it is a model's and not the user's own."""
    text = path.read_text("utf-8", "replace") if (path := _current(folder, CARD)).is_file() else ""
    return text if _CARD_MARK in text else ""


def _current(folder: Path, name: str) -> Path:
    return path if (path := folder / _ARRIVING / name).exists() else folder / name


def _finish_arrival(folder: Path) -> None:
    if (arriving := folder / _ARRIVING).exists():
        for path in sorted(arriving.iterdir()):
            path.replace(folder / path.name)
        arriving.rmdir()


def _write(folder: Path, blueprint: Blueprint, weights: Mapping[str, Tensor]) -> None:
    description: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "unit": blueprint.unit,
        "window": blueprint.speller.window,
        "unknown_id": blueprint.speller.unknown_id,
        "encoder": blueprint.encoder,
        "tasks": {
            name: {"kind": tags.kind, "labels": tags.labels, "reading": blueprint.reading[name]}
            for name, tags in blueprint.tasks.items()
        },
        "temperatures": blueprint.temperatures,
    }
    if graph := blueprint.graph:
        description["onnx"] = graph.precision
        (folder / _GRAPH).write_bytes(graph.onnx)
    (folder / DESCRIPTION).write_text(json.dumps(description, ensure_ascii=False, indent=2), encoding="utf-8")
    (folder / CARD).write_text(blueprint.card, encoding="utf-8")
    (folder / "tokenizer.json").write_text(blueprint.speller.tokenizer.to_str(), encoding="utf-8")
    hashes = {name: torch.tensor(sorted(words.hashes)) for name, words in blueprint.known_words.items()}
    for name, tensors in (("known_words.safetensors", hashes), (_CRF if graph else _WEIGHTS, dict(weights))):
        save_file(tensors, folder / name)
        shutil.copymode(folder / DESCRIPTION, folder / name)  # safetensors lets only the owner read
