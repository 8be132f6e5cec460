"""The model folder: safetensors and JSON, with all that is needed to tag."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from slgan_mt.data.readers.conllu import NAMES
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.tags import TagSet
from slgan_mt.encoding.word_splitter import WordSplitter
from slgan_mt.errors import InputError
from slgan_mt.storage import hub
from slgan_mt.storage.files import drafted, file_checksum, lfs_pointer, remove
from slgan_mt.storage.spec import BARE_CARD, CARD_MARK, ModelSpec, OnnxGraph, Weights, as_array
from slgan_mt.storage.training_text import IN_FORMAT_1

FORMAT_VERSION = 2
DESCRIPTION, CARD = "model.json", "README.md"
RUN_MARK = "slgan-inputs.json"  # which only a run's folder has
_WEIGHTS, _GRAPH, _CRF, _TOKENIZER = "model.safetensors", "model.onnx", "crf.safetensors", "tokenizer.json"
FILES = (DESCRIPTION, CARD, _TOKENIZER, IN_FORMAT_1, _WEIGHTS, _GRAPH, _CRF)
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
    if (folder / RUN_MARK).exists():
        raise InputError(f"{folder} is a run's folder, where only its own model is looked for. Choose another folder.")
    try:
        held = "onnx" in read_description(folder)
    except (KeyError, OSError, ValueError):
        foreign: Sequence[str] = FILES
    else:
        if held != exported:
            raise InputError(f"{folder} holds {'an exported' if held else 'a trained'} model. Choose another folder.")
        foreign = [] if _card(folder) else [CARD]
    if taken := [name for name in foreign if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} is in the way, and is no model's. Choose another folder.")


def locate_model(model: str | Path) -> Path:
    """The folder of a model, from that folder, its description, its run's folder, or a hub name."""
    if Path(model).name == DESCRIPTION and Path(model).is_file():
        return Path(model).parent
    folder = hub.locate(model, FILES)
    is_run = (folder / RUN_MARK).exists() or not _current(folder, DESCRIPTION).exists()
    return folder / "model" if is_run and _current(folder / "model", DESCRIPTION).exists() else folder


def load_model(model: str | Path) -> tuple[ModelSpec, Weights]:
    """An exported one has a `graph`, and its weights are arrays. A trained one's are torch's tensors."""
    folder = locate_model(model)
    file = partial(_current, folder)
    try:
        description = read_description(folder)
        unit, heads, precision = description["unit"], description["tasks"], description.get("onnx")
        if not precision and find_spec("torch") is None:
            raise ValueError(
                "it needs torch. Where slgan-mt is installed whole, `slgan export` makes one that does not"
            )
        _verify(file, description)
        backend = Tokenizer.from_buffer(file(_TOKENIZER).read_bytes())
        spaces = description["spaces_in_words"]
        spec = ModelSpec(
            description["encoder"],
            PieceTokenizer(backend, description["unknown_id"], description["window"], unit, description["canonical"]),
            unit,
            {name: TagSet(head["kind"], unit, head["labels"], spaces) for name, head in heads.items()},
            {name: head["reading"] for name, head in heads.items()},
            description["context"],
            WordSplitter(description["word_splitting"]),
            description["conllu_columns"],
            description["temperatures"],
            _card(folder) or BARE_CARD,
            OnnxGraph.open(precision, file(_GRAPH)) if precision else None,
        )
        with safe_open(file(_CRF if precision else _WEIGHTS), "np" if precision else "pt") as saved:
            return spec, {name: saved.get_tensor(name) for name in saved.offset_keys()}
    except KeyError as error:
        raise InputError(f"Cannot load the model {model}: its {DESCRIPTION} lacks {error}") from None
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"Cannot load the model {model}: {lfs_pointer(folder) or error}") from None


def read_description(folder: Path) -> dict[str, Any]:
    """As the current format has it."""
    description = json.loads(_current(folder, DESCRIPTION).read_bytes())
    version = description.get("format_version") if isinstance(description, dict) else None
    if version not in (1, FORMAT_VERSION):
        raise ValueError(f"its format version is {version}, and this slgan-mt reads up to version {FORMAT_VERSION}")
    if version == 1:  # nothing says how long its training texts were, so it keeps a window's context
        columns = {name: str(task["reading"].get("column")).lower() for name, task in description["tasks"].items()}
        description = {"temperatures": {}} | description
        description |= {"canonical": False, "spaces_in_words": False, "context": description["window"] - 2}
        description |= {"word_splitting": {}, "checksums": {}}
        description["conllu_columns"] = {name: column for name, column in columns.items() if column in NAMES}
    return description


def _verify(file: Callable[[str], Path], description: dict[str, Any]) -> None:
    for name, checksum in description["checksums"].items():
        if file_checksum(file(name)) != checksum:
            raise ValueError(f"{name} has changed since it was written")
    if not description["checksums"] and "onnx" not in description:  # an unfinished copy often ends in zeros
        with file(_WEIGHTS).open("rb") as weights:
            weights.seek(max(0, file(_WEIGHTS).stat().st_size - 256))
            if not any(weights.read()):
                raise ValueError(f"{_WEIGHTS} ends in zeros, so it is damaged")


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
        (folder / IN_FORMAT_1).unlink(missing_ok=True)
        arriving.rmdir()


def _write(folder: Path, spec: ModelSpec, weights: Mapping[str, Any]) -> None:
    graph, tokenizer = spec.graph, spec.tokenizer
    (folder / _TOKENIZER).write_text(tokenizer.backend.to_str(), encoding="utf-8")
    saved = folder / (_CRF if graph else _WEIGHTS)
    save_file({name: as_array(weight) for name, weight in weights.items()}, saved)
    shutil.copymode(folder / _TOKENIZER, saved)  # safetensors lets only the owner read
    if graph:
        (folder / _GRAPH).write_bytes(graph.onnx)
    description: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "unit": spec.unit,
        "window": tokenizer.window,
        "unknown_id": tokenizer.unknown_id,
        "canonical": tokenizer.canonical,
        "spaces_in_words": spec.spaces_in_words,
        "context": spec.context,
        "encoder": spec.encoder,
        "tasks": {
            name: {"kind": tags.kind, "labels": tags.labels, "reading": spec.reading.get(name, {})}
            for name, tags in spec.heads.items()
        },
        "conllu_columns": spec.conllu_columns,
        "temperatures": spec.temperatures,
        "word_splitting": spec.word_splitter.rules,
        # Git may change the line ends of the text files, which has no effect.
        "checksums": {path.name: file_checksum(path) for path in sorted(folder.iterdir()) if path.name != _TOKENIZER},
    } | ({"onnx": graph.precision} if graph else {})
    (folder / DESCRIPTION).write_text(json.dumps(description, ensure_ascii=False, indent=2), encoding="utf-8")
    (folder / CARD).write_text(spec.card, encoding="utf-8")
