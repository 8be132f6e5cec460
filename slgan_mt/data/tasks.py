"""Read a run's files into tasks: their tag sets, their splits, and what the user should know before training."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b

from slgan_mt.config import RunConfig
from slgan_mt.data.examples import Example
from slgan_mt.data.readers import Corpus, read
from slgan_mt.data.sentence import Sentence, Source
from slgan_mt.data.tags import MAX_TAGS, TagSet
from slgan_mt.errors import InputError


@dataclass
class Task:
    tags: TagSet
    train: list[Sentence]
    dev: list[Sentence]
    tests: dict[str, list[Sentence]]  # by the name that their scores go under


def read_labelled(source: Source) -> Corpus:
    corpus = read(source)
    sentences = [sentence for sentence in corpus.sentences if sentence.spans is not None and sentence.tokens]
    if not sentences:
        raise InputError(f"{source.path} has no sentence labelled for {source.kind}. Check the kind and the column.")
    return Corpus(sentences, corpus.notes)


def load_tasks(config: RunConfig) -> tuple[dict[str, Task], list[str]]:
    """The tasks by name, and warnings."""
    notes: list[str] = []

    @cache
    def labelled(name: str, path: str) -> list[Sentence]:
        corpus = read_labelled(config.tasks[name].source(path, config.unit))
        notes.extend(corpus.notes)
        return corpus.sentences

    held_out = {
        name: _hold_out(labelled(name, task.train), config.train.dev_share, config.train.seed)
        for name, task in config.tasks.items()
        if task.dev is None
    }
    # A text held out for one task would leak through the shared encoder if another trained on it.
    unseen = set().union(*held_out.values())
    tasks = {}
    for name, task in config.tasks.items():
        whole = labelled(name, task.train)
        train = [sentence for sentence in whole if sentence.text not in unseen]
        dev = labelled(name, task.dev) if task.dev else [item for item in whole if item.text in held_out[name]]
        tags = TagSet(task.kind, config.unit, _labels(train))
        if not tags.labels:
            cause = "once its dev share is held out" if _labels(whole) else "at all. Check its kind and column"
            raise InputError(f"{task.train} leaves the task {name} no span to learn from {cause}.")
        if len(tags) > MAX_TAGS:
            raise InputError(
                f"The task {name} has {len(tags.labels)} labels, which make {len(tags)} tags; the limit is {MAX_TAGS}. "
                f"Check tasks.{name}.column, or merge rare labels."
            )
        tasks[name] = Task(tags, train, dev, {key: labelled(name, path) for key, path in task.tests(name).items()})
    return tasks, list(dict.fromkeys(notes + _warnings(tasks)))


def unlabelled_notes(examples: Sequence[Example], tasks: Sequence[str]) -> list[str]:
    missing: Counter[str] = Counter()
    for example in examples:
        for view, target in example.targets.items():
            missing[tasks[view]] += len(target.gold) - target.labelled
    reason = "they have no tag, or their span cuts a unit or puts whitespace inside a word"
    return [f"{task} train: {count} units count as unlabelled: {reason}" for task, count in missing.items() if count]


def _labels(sentences: Sequence[Sentence]) -> Counter[str]:
    return Counter(span.label for sentence in sentences for span in sentence.spans or ())


def _hold_out(sentences: Sequence[Sentence], share: float, seed: int) -> set[str]:
    """Chosen by a hash of the text, so that tasks on the same sentences hold out the same ones."""
    texts = sorted({item.text for item in sentences}, key=lambda text: blake2b(f"{seed} {text}".encode()).digest())
    return set(texts[: max(1, round(share * len(texts)))])


def _warnings(tasks: dict[str, Task]) -> list[str]:
    trained_on = {sentence.text for task in tasks.values() for sentence in task.train}
    warnings = []
    for name, task in tasks.items():
        splits = {f"{name} dev": task.dev} | {f"{key} test": sentences for key, sentences in task.tests.items()}
        for split, sentences in splits.items():
            if unknown := sorted(_labels(sentences).keys() - task.tags.labels):
                warnings.append(f"{split}: labels that training lacks will count as missed: {', '.join(unknown)}")
            if seen := sum(sentence.text in trained_on for sentence in sentences):
                warnings.append(f"{split}: {seen} of {len(sentences)} sentences are also in the training data")
    return warnings
