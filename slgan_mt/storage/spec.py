"""All that a model is, apart from its weights."""

from dataclasses import dataclass, field
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slgan_mt.data.sentence import Unit
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.tags import TagSet
from slgan_mt.encoding.word_splitter import WordSplitter
from slgan_mt.errors import InputError

CARD_MARK = "library_name: slgan-mt"
BARE_CARD = f"---\n{CARD_MARK}\npipeline_tag: token-classification\n---\n\n# An slgan-mt tagger\n"
LEVEL = "#"  # the heads of a task whose entities nest are TASK, TASK#2 and so on
Weights = dict[str, Any]  # tensors or arrays, by name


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
    heads: dict[str, TagSet]
    reading: dict[str, dict[str, Any]]  # per task, the options that its files were read with
    context: int = 0  # units of neighbouring sentences that are decoded together, as they were trained
    word_splitter: WordSplitter = field(default_factory=lambda: WordSplitter({}))
    conllu_columns: dict[str, str] = field(default_factory=dict)  # per task that was read from one
    temperatures: dict[str, float] = field(default_factory=dict)  # per task
    card: str = BARE_CARD
    graph: OnnxGraph | None = None

    @property
    def tasks(self) -> dict[str, TagSet]:
        """Each with the tags of its first head."""
        return {name: tags for name, tags in self.heads.items() if LEVEL not in name}

    @property
    def is_student(self) -> bool:
        return "student" in self.encoder

    @property
    def spaces_in_words(self) -> bool:
        return any(tags.spaces_in_words for tags in self.heads.values())

    def tags(self, task: str) -> TagSet:
        if task not in self.tasks:
            raise InputError(f"The model has no task {task!r}. Its tasks are {', '.join(self.tasks)}.")
        return self.heads[task]

    def heads_of(self, task: str) -> list[str]:
        return [head for head in self.heads if head.partition(LEVEL)[0] == task]

    def labels(self, task: str) -> list[str]:
        return sorted({label for head in self.heads_of(task) for label in self.heads[head].labels})

    def temperature(self, head: str) -> float:
        return self.temperatures.get(head.partition(LEVEL)[0], 1.0)


def as_array(weight: Any) -> np.ndarray:
    return weight if isinstance(weight, np.ndarray) else weight.numpy(force=True)
