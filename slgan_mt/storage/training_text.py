"""Hashes of the words and sentences that a run was trained on, for R_oov and for the score on unseen sentences.

A hash lets anyone confirm a guess, so these stay in the run's folder and are no part of its model.
"""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from slgan_mt.encoding.ragged import Hashes
from slgan_mt.errors import InputError

FILE = "training_text.safetensors"
IN_FORMAT_1 = "known_words.safetensors"  # where the model itself held its words
_SENTENCES = "sentences."  # no task's name has a period


class KnownWords:
    def __init__(self, hashes: Iterable[int]) -> None:
        self.hashes = frozenset(hashes)

    @staticmethod
    @lru_cache(maxsize=2**17)
    def hash(word: str) -> int:
        return int.from_bytes(blake2b(word.encode(), digest_size=8).digest(), "little", signed=True)

    def __contains__(self, word: object) -> bool:
        return self.hash(word) in self.hashes


class TrainingText(NamedTuple):
    words: dict[str, KnownWords]  # per segmentation task
    wordings: Hashes  # of the sentences of all tasks

    @staticmethod
    def of_model(folder: Path) -> "TrainingText":
        """What is known of the model in `folder`, which may be nothing."""
        places = [folder.resolve().parent / FILE] * (folder.resolve().name == "model") + [folder / IN_FORMAT_1]
        try:
            saved = next((load_file(path) for path in places if path.exists()), {})
        except (OSError, SafetensorError) as error:
            raise InputError(f"Cannot read the hashes of the training text of {folder}: {error}") from None
        wordings = saved.pop(_SENTENCES, np.empty(0, np.uint64))
        return TrainingText({task: KnownWords(hashes.tolist()) for task, hashes in saved.items()}, wordings)

    def joined(self, other: "TrainingText") -> "TrainingText":
        words = other.words | self.words
        for task in other.words.keys() & self.words.keys():
            words[task] = KnownWords(other.words[task].hashes | self.words[task].hashes)
        return TrainingText(words, np.union1d(self.wordings, other.wordings))

    def save(self, run: Path) -> None:
        words = {task: np.array(sorted(known.hashes), np.int64) for task, known in self.words.items()}
        save_file(words | {_SENTENCES: self.wordings}, run / FILE)
