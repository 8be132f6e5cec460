"""Read a run's files into tasks: their tag sets, their splits, and what the user should know before training."""

import re
from dataclasses import dataclass
from functools import cache, partial
from hashlib import blake2b
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from slgan_mt.config import RunConfig
from slgan_mt.corpus.checks import Split, data_warnings
from slgan_mt.corpus.read_ahead import reading_ahead
from slgan_mt.corpus.sentences import Sentences, store
from slgan_mt.data.readers import Corpus
from slgan_mt.data.sentence import Source
from slgan_mt.encoding.ragged import Ints
from slgan_mt.encoding.tags import MAX_TAGS, TagSet
from slgan_mt.errors import InputError


@dataclass
class Task:
    tags: TagSet
    train: Sentences
    dev: Sentences
    tests: dict[str, Sentences]  # by the name that their scores go under


def read_labelled(source: Source) -> Corpus:
    sentences = labelled_sentences(source)
    return Corpus(list(sentences), sentences.notes)


def load_tasks(config: RunConfig) -> tuple[dict[str, Task], list[str]]:
    """The tasks by name, and warnings."""
    read = cache(labelled_sentences)

    def labelled(name: str, path: str) -> Sentences:
        return read(config.tasks[name].source(path, config.unit))

    with reading_ahead([task.source(task.train, config.unit) for task in config.tasks.values()]):
        wholes = {name: labelled(name, task.train) for name, task in config.tasks.items()}
    held_out = {
        name: _hold_out(wholes[name], config.train.dev_share, config.train.seed)
        for name, task in config.tasks.items()
        if task.dev is None
    }
    # A text held out for one task would leak through the shared encoder if another trained on it.
    unseen = np.concatenate([np.empty(0, np.uint64), *held_out.values()])
    tasks = {}
    for name, task in config.tasks.items():
        whole = wholes[name]
        train = whole.where(~whole.among(unseen))
        if config.train.fold:
            train = train.where(folds_of(train, config.train.folds) != config.train.fold)
        dev = labelled(name, task.dev) if task.dev else whole.where(whole.among(held_out[name]))
        tags = TagSet(task.kind, config.unit, train.labels)
        if not tags.labels:
            cause = "once its dev share or fold is held out" if whole.labels else "at all. Check its kind and column"
            raise InputError(f"{task.train} leaves the task {name} no span to learn from {cause}.")
        if len(tags) > MAX_TAGS:
            raise InputError(
                f"The task {name} has {len(tags.labels)} labels, which make {len(tags)} tags; the limit is {MAX_TAGS}. "
                f"Check tasks.{name}.column, or merge rare labels."
            )
        tasks[name] = Task(tags, train, dev, {key: labelled(name, path) for key, path in task.tests(name).items()})
    return tasks, data_warnings(splits_of(tasks))


def splits_of(tasks: dict[str, Task]) -> list[Split]:
    splits = []
    for name, task in tasks.items():
        splits += [
            Split(f"{name} train", task.tags, task.train, trains=True),
            Split(f"{name} dev", task.tags, task.dev),
        ]
        splits += [Split(f"{key} test", task.tags, sentences) for key, sentences in task.tests.items()]
    return splits


def labelled_sentences(source: Source) -> Sentences:
    if not (sentences := store(source).labelled()):
        raise InputError(f"{source.path} has no sentence labelled for {source.kind}. Check the kind and the column.")
    return sentences


def folds_of(sentences: Sentences, folds: int) -> Ints:
    """From 1. A sentence lies in the same fold in every file and task."""
    return (wordings(sentences) % folds).astype(np.int64) + 1


def wordings(sentences: Sentences) -> NDArray[np.uint64]:
    """Hashes of the texts' letters and digits, since two files may space or punctuate one sentence differently."""
    bare = (re.sub(r"\W+", "", normalize("NFKC", text)) for text in sentences.texts())
    return np.fromiter((xxh3_64_intdigest(text.encode()) for text in bare), np.uint64)


def _hold_out(sentences: Sentences, share: float, seed: int) -> NDArray[np.uint64]:
    """The hashes of the texts held out."""
    return np.array(sentences.remembered(["held out", share, seed], partial(_lots, sentences, share, seed)), np.uint64)


def _lots(sentences: Sentences, share: float, seed: int) -> list[int]:
    """Drawn by a hash of the text, so that tasks on the same sentences hold out the same ones."""
    lots = np.fromiter(
        (blake2b(f"{seed} {text}".encode(errors="surrogatepass")).digest()[:8] for text in sentences.texts()), "S8"
    )
    in_order = np.unique(lots.view(">u8"), return_index=True)[1]
    return sentences.column("text_hash")[in_order[: max(1, round(share * len(in_order)))]].tolist()
