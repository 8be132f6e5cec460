"""The examples that a run trains on."""

import numpy as np

from slgan_mt.data.examples import Example, View, build_examples
from slgan_mt.data.pieces import Speller
from slgan_mt.data.sampling import draw_epoch
from slgan_mt.data.sentence import Unit
from slgan_mt.data.tasks import Task, unlabelled_notes
from slgan_mt.data.units import Ints
from slgan_mt.scoring import vocabulary


class TrainingSet:
    def __init__(self, tasks: dict[str, Task], unit: Unit, speller: Speller) -> None:
        views = [View(task.train, task.tags, "labels") for task in tasks.values()]
        self._examples = examples = build_examples(views, unit, speller)
        self.tokens = np.array([len(example.pieces.ids) for example in examples])  # of each example
        self.longest = max(max(len(example.units.texts), *example.pieces.windows) for example in examples)
        self.words = {name: vocabulary(task.train) for name, task in tasks.items() if task.tags.kind == "ws"}
        self.notes = unlabelled_notes(examples, list(tasks))

    def __len__(self) -> int:
        return len(self.tokens)

    def draw(self, temperature: float, seed: int, epoch: int) -> Ints:
        """The indices of an epoch's examples, in order."""
        numbers = {id(example): number for number, example in enumerate(self._examples)}
        return np.array([numbers[id(each)] for each in draw_epoch(self._examples, temperature, seed, epoch)])

    def take(self, indices: Ints) -> list[Example]:
        return [self._examples[index] for index in indices]
