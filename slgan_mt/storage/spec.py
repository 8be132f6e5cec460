"""All that a model is, apart from its weights."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

from slgan_mt.data.sentence import Unit
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.tags import TagSet
from slgan_mt.errors import InputError

CARD_MARK = "library_name: slgan-mt"
BARE_CARD = f"---\n{CARD_MARK}\npipeline_tag: token-classification\n---\n\n# An slgan-mt tagger\n"
Weights = dict[str, Any]  # tensors by name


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


class OnnxGraph(NamedTuple):
    """An exported model's encoder and heads. Its only other weights are its CRFs'."""

    precision: str
    onnx: bytes | mmap
    file: Path | None = None  # from which ONNX Runtime starts sooner, and in half the memory

    @staticmethod
    def open(precision: str, path: Path) -> "OnnxGraph":
        with path.open("rb") as file:
            return OnnxGraph(precision, mmap(file.fileno(), 0, access=ACCESS_READ), path)


@dataclass
class ModelSpec:
    encoder: dict[str, Any]
    tokenizer: PieceTokenizer
    unit: Unit
    tasks: dict[str, TagSet]
    known_words: dict[str, KnownWords]
    reading: dict[str, dict[str, Any]]  # per task, the options that its files were read with
    temperatures: dict[str, float] = field(default_factory=dict)  # per task; 1 where there is none
    card: str = BARE_CARD
    graph: OnnxGraph | None = None

    def tags(self, task: str) -> TagSet:
        if task not in self.tasks:
            raise InputError(f"The model has no task {task!r}. Its tasks are {', '.join(self.tasks)}.")
        return self.tasks[task]
