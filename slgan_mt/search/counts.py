"""A run's counts on each dev and test sentence. They are all that a comparison keeps of its model."""

from pathlib import Path

import numpy as np
from xxhash import xxh32_intdigest

from slgan_mt.config import RunConfig
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.encoding.ragged import Ints
from slgan_mt.evaluation.scoring import score
from slgan_mt.storage.training_text import TrainingText

_FILE = "tallies.npz"  # its name in sweep format 1
Column = tuple[str, str, str]  # the set's name, its split and the measure


def write_counts(run: RunConfig) -> None:
    from slgan_mt.evaluation.evaluator import Evaluator, TestSet
    from slgan_mt.tagging.tagger import Tagger

    tagger, tasks = Tagger.from_pretrained(run.output, precision=run.train.precision), load_tasks(run)[0]
    sets = {f"{name} dev": TestSet(name, task.dev) for name, task in tasks.items()}
    sets |= {f"{key} test": TestSet(name, each) for name, task in tasks.items() for key, each in task.tests.items()}
    predicted = Evaluator(tagger.spec, sets).run(tagger).tagged
    known_words = TrainingText.of_model(Path(run.output, "model")).words
    by_sentence: dict[str, list[tuple[int, int, int]]] = {}
    for key, (task, sentences, _) in sets.items():
        kind, known = run.tasks[task].kind, known_words.get(task)
        for sentence, guesses in zip(sentences, predicted[key].spans, strict=True):
            counts, mark = score([sentence], [guesses], kind, known), xxh32_intdigest(sentence.text.encode())
            row = mark, 2 * counts["correct"], counts["gold"] + counts["predicted"]
            by_sentence.setdefault(f"{key} F1", []).append(row)
            if known and "r_oov" in counts:
                unknown = sum(sentence.text[start:end] not in known for start, end, _ in sentence.known)
                by_sentence.setdefault(f"{key} R_oov", []).append((mark, round(unknown * counts["r_oov"]), unknown))
    np.savez_compressed(Path(run.output, _FILE), allow_pickle=False, **by_sentence)


def read_counts(folder: Path) -> dict[Column, Ints]:
    with np.load(folder / _FILE) as saved:
        return {(name, split, measure): saved[key] for key in saved for name, split, measure in [key.rsplit(" ", 2)]}
