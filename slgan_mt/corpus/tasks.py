"""Read a run's files into tasks: their tag sets, their splits, and what the user should know before training.

Sentences are matched by their wording, since two files may space or punctuate one sentence differently.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from xxhash import xxh3_64_intdigest

from slgan_mt.config import RunConfig
from slgan_mt.corpus.checks import Split, data_warnings
from slgan_mt.corpus.read_ahead import reading_ahead
from slgan_mt.corpus.sentences import Sentences, store
from slgan_mt.data.readers import Corpus
from slgan_mt.data.sentence import Source
from slgan_mt.encoding.ragged import Hashes, Ints
from slgan_mt.encoding.sentence_splitter import sentence_starts
from slgan_mt.encoding.tags import MAX_TAGS, TagSet
from slgan_mt.errors import InputError

SPACED_SHARE = 0.001  # of the training words; fewer that hold whitespace are slips
DOCUMENT_SHARE = 0.2  # of training texts with several sentences, from which on the model keeps their context


@dataclass
class Task:
    tags: TagSet
    train: Sentences
    dev: Sentences
    tests: dict[str, Sentences]  # by the name that their scores go under
    whole: Sentences  # its training file, before anything is held out
    scored: list[Sentences]  # all that it is scored on, or that is kept out of training as if it were

    @property
    def context(self) -> int:
        """The length in units of nearly all its training texts if they are documents, and 0 if they are sentences."""
        sample = self.train[:: 1 + len(self.train) // 1000]
        if sum(bool(sentence_starts(each.text)) for each in sample) < DOCUMENT_SHARE * len(sample):
            return 0
        return int(np.quantile(self.train.column("units"), 0.99, method="higher"))


def read_labelled(source: Source) -> Corpus:
    sentences = labelled_sentences(source)
    return Corpus(list(sentences), sentences.notes)


def load_tasks(config: RunConfig) -> tuple[dict[str, Task], list[str]]:
    """The tasks by name, and warnings."""
    read, settings, unit = cache(labelled_sentences), config.train, config.unit
    with reading_ahead([task.source(task.train, unit) for task in config.tasks.values()]):
        wholes = {name: read(task.source(task.train, unit)) for name, task in config.tasks.items()}

    def outside_fold(sentences: Sentences) -> Sentences:
        return sentences.where(folds_of(sentences, settings.folds) != settings.fold) if settings.fold else sentences

    # Where tasks have different texts, a document of one may hold a sentence of another.
    texts_differ = len({each.wordings.tobytes() for each in wholes.values()}) > 1
    devs, tests, kept_out, unseen, held_out = {}, {}, {}, [], np.empty(0, np.uint64)
    for name, task in sorted(config.tasks.items(), key=lambda item: len(wholes[item[0]])):  # documents first
        tests[name] = {key: read(task.source(path, unit)) for key, path in task.tests(name).items()}
        dev_file = [read(task.source(task.dev, unit))] if task.dev else []
        others = [*dev_file, *tests[name].values(), *(read(task.source(path, unit)) for path in task.keep_out)]
        # Where a task's own files overlap, its published split stands.
        unseen += [np.setdiff1d(each.wordings, wholes[name].wordings) for each in others]
        if not (dev := dev_file and outside_fold(dev_file[0])):
            dev = _hold_out(outside_fold(wholes[name]), settings.dev_share, settings.seed, held_out)
            unseen.append(dev.wordings)
            held_out = np.union1d(held_out, dev.inner_wordings) if texts_differ else held_out
        devs[name], kept_out[name] = dev, [dev, *others]

    # A sentence that one task is scored on would leak through the shared encoder if another trained on it.
    scored, tasks = np.concatenate(unseen), {}
    trains = {name: outside_fold(whole.where(~whole.among(scored))) for name, whole in wholes.items()}
    notes = _drop_texts_that_share_sentences(trains, kept_out) if texts_differ else []
    spaces_in_words = any(_has_spaced_words(wholes[name]) for name, task in config.tasks.items() if task.kind != "ner")
    for name, task in config.tasks.items():
        whole, train = wholes[name], trains[name]
        if not train.labels:
            cause = "once dev, test and its fold are left out" if whole.labels else "at all. Check its kind and column"
            raise InputError(
                f"{task.source(task.train, unit).name} leaves the task {name} no span to learn from {cause}."
            )
        tags = checked_tags(name, TagSet(task.kind, unit, train.labels, spaces_in_words))
        tasks[name] = Task(tags, train, devs[name], tests[name], whole, kept_out[name])
    return tasks, notes + data_warnings(splits_of(tasks))


def checked_tags(name: str, tags: TagSet) -> TagSet:
    if len(tags) > MAX_TAGS:
        raise InputError(
            f"The task {name} has {len(tags.labels)} labels, which make {len(tags)} tags; the limit is {MAX_TAGS}. "
            f"Check tasks.{name}.column, or merge rare labels."
        )
    return tags


def splits_of(tasks: dict[str, Task]) -> list[Split]:
    splits = []
    for name, task in tasks.items():
        splits += [Split(f"{name} train", task.tags, task.train, task.whole), Split(f"{name} dev", task.tags, task.dev)]
        splits += [Split(f"{key} test", task.tags, sentences) for key, sentences in task.tests.items()]
    return splits


def labelled_sentences(source: Source) -> Sentences:
    if not (sentences := store(source).labelled()):
        raise InputError(f"{source.name} has no sentence labelled for {source.kind}. Check the kind and the column.")
    return sentences


def folds_of(sentences: Sentences, folds: int) -> Ints:
    """From 1. A sentence lies in the same fold in every file and task."""
    return (sentences.wordings % folds).astype(np.int64) + 1


def _drop_texts_that_share_sentences(trains: dict[str, Sentences], kept_out: dict[str, list[Sentences]]) -> list[str]:
    """With the dev and test sets of a task that does not itself train on those sentences. Returns warnings."""
    scored = {name: np.concatenate([each.inner_wordings for each in sets]) for name, sets in kept_out.items()}
    unseen = np.concatenate([np.setdiff1d(scored[name], train.inner_wordings) for name, train in trains.items()])
    notes = []
    for name, train in trains.items():
        if (leaks := train.holding(unseen)).any():
            trains[name] = train.where(~leaks)
            notes.append(
                f"{name} train: {leaks.sum()} of {len(train)} texts are left out, since they share a sentence with "
                "another task's dev or test set"
            )
    return notes


def _hold_out(sentences: Sentences, share: float, seed: int, by_others: Hashes) -> Sentences:
    """What other tasks hold out comes first. The rest is drawn by a hash of the wording, alike for every task."""
    wordings = np.unique(sentences.wordings)
    lots: Hashes = np.fromiter((xxh3_64_intdigest(each.tobytes(), seed) for each in wordings), np.uint64)
    order = np.lexsort((lots, ~np.isin(wordings, by_others)))
    chosen = wordings[order[: max(1, round(share * len(wordings)))]]
    return sentences.where(sentences.among(chosen), held_out=True)


def _has_spaced_words(sentences: Sentences) -> bool:
    return bool(sentences.column("spaced").sum() >= max(2, SPACED_SHARE * sentences.column("spans").sum()))
