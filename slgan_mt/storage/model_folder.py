"""The model folder: safetensors and JSON, with all that is needed to tag."""

import json
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.tags import TagSet
from slgan_mt.errors import InputError
from slgan_mt.storage import hub
from slgan_mt.storage.files import drafted, remove
from slgan_mt.storage.spec import BARE_CARD, CARD_MARK, KnownWords, ModelSpec, OnnxGraph, Weights

FORMAT_VERSION = 1
DESCRIPTION, CARD = "model.json", "README.md"
_WEIGHTS, _GRAPH, _CRF = "model.safetensors", "model.onnx", "crf.safetensors"
FILES = (DESCRIPTION, CARD, "tokenizer.json", "known_words.safetensors", _WEIGHTS, _GRAPH, _CRF)
_DRAFT, _ARRIVING = ".slgan-draft", ".slgan-arriving"


def save_model(folder: Path, spec: ModelSpec, weights: Mapping[str, Any]) -> None:
    """Replace the model in `folder`, and touch nothing else there. A kill leaves the old model or the new one.

    The files are drafted, and one rename then makes them the model: those still arriving count before the folder's.
    """
    try:
        _finish_arrival(folder)
        check_destination(folder, exported=spec.graph is not None)
        with drafted(folder / _ARRIVING, folder / _DRAFT) as draft:
            remove(draft)  # which a kill may have left
            draft.mkdir()
            _write(draft, spec, weights)
        _finish_arrival(folder)
    except (OSError, SafetensorError) as error:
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


def load_model(model: str | Path) -> tuple[ModelSpec, Weights]:
    """Read a model's folder, its run's, or a model on the hub. An exported one has a `graph`."""
    folder = hub.locate(model, FILES)
    if not _current(folder, DESCRIPTION).exists() and _current(folder / "model", DESCRIPTION).exists():
        folder /= "model"
    file = partial(_current, folder)
    try:
        description = _description(folder)
        unit, tasks, precision = description["unit"], description["tasks"], description.get("onnx")
        tokenizer = Tokenizer.from_buffer(file("tokenizer.json").read_bytes())
        spec = ModelSpec(
            description["encoder"],
            PieceTokenizer(tokenizer, description["unknown_id"], description["window"]),
            unit,
            {name: TagSet(task["kind"], unit, task["labels"]) for name, task in tasks.items()},
            {name: KnownWords(each.tolist()) for name, each in load_file(file("known_words.safetensors")).items()},
            {name: task["reading"] for name, task in tasks.items()},
            description.get("temperatures", {}),
            _card(folder) or BARE_CARD,
            OnnxGraph.open(precision, file(_GRAPH)) if precision else None,
        )
        with safe_open(file(_CRF if precision else _WEIGHTS), "pt") as saved:  # torch's are mapped, not copied
            return spec, {name: saved.get_tensor(name) for name in saved.offset_keys()}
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
    return text if CARD_MARK in text else ""


def _current(folder: Path, name: str) -> Path:
    return path if (path := folder / _ARRIVING / name).exists() else folder / name


def _finish_arrival(folder: Path) -> None:
    if (arriving := folder / _ARRIVING).exists():
        for path in sorted(arriving.iterdir()):
            path.replace(folder / path.name)
        arriving.rmdir()


def _write(folder: Path, spec: ModelSpec, weights: Mapping[str, Any]) -> None:
    description: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "unit": spec.unit,
        "window": spec.tokenizer.window,
        "unknown_id": spec.tokenizer.unknown_id,
        "encoder": spec.encoder,
        "tasks": {
            name: {"kind": tags.kind, "labels": tags.labels, "reading": spec.reading[name]}
            for name, tags in spec.tasks.items()
        },
        "temperatures": spec.temperatures,
    }
    if graph := spec.graph:
        description["onnx"] = graph.precision
        (folder / _GRAPH).write_bytes(graph.onnx)
    (folder / DESCRIPTION).write_text(json.dumps(description, ensure_ascii=False, indent=2), encoding="utf-8")
    (folder / CARD).write_text(spec.card, encoding="utf-8")
    (folder / "tokenizer.json").write_text(spec.tokenizer.backend.to_str(), encoding="utf-8")
    hashes = {name: np.array(sorted(words.hashes), np.int64) for name, words in spec.known_words.items()}
    arrays = {name: weight.numpy(force=True) for name, weight in weights.items()}
    for name, tensors in (("known_words.safetensors", hashes), (_CRF if graph else _WEIGHTS, arrays)):
        save_file(tensors, folder / name)
        shutil.copymode(folder / DESCRIPTION, folder / name)  # safetensors lets only the owner read
