"""`python -m benchmarks.calibration MODEL FILE`: whether Platt scaling calibrates entities better than temperature."""

from pathlib import Path

import numpy as np
import typer
from scipy.optimize import minimize
from scipy.special import expit, logit

from slgan_mt import Tagger
from slgan_mt.corpus.tasks import read_labelled
from slgan_mt.data.sentence import Source
from slgan_mt.encoding.ragged import Bools, Floats
from slgan_mt.evaluation.calibration import TEMPERATURES, best_temperature, calibration_error
from slgan_mt.evaluation.evaluator import Evaluator, TestSet

FOLDS = 5


def main(model: Path, file: Path, task: str = "ner") -> None:
    tagger = Tagger.from_pretrained(model)
    sentences = read_labelled(Source(file, "ner", tagger.spec.unit)).sentences
    evaluator = Evaluator(tagger.spec, {task: TestSet(task, sentences)})
    probabilities, right = evaluator.counted_spans(evaluator.run(tagger, temperatures=TEMPERATURES), task)
    logits = logit(probabilities.astype(np.float64).clip(1e-6, 1 - 1e-6))  # [temperatures, spans]

    by_temperature, by_platt = np.zeros((2, len(right)))
    folds = np.arange(len(right)) * FOLDS // len(right)
    for held in (folds == fold for fold in range(FOLDS)):
        temperature = best_temperature(probabilities[:, ~held], right[~held])
        cooled = np.array([np.interp(np.log(temperature), np.log(TEMPERATURES), span) for span in logits.T])
        slope, intercept = _platt(cooled[~held], right[~held])
        by_temperature[held], by_platt[held] = expit(cooled[held]), expit(slope * cooled[held] + intercept)

    random = np.random.default_rng(0)
    chance = np.mean([calibration_error(by_platt, random.random(len(right)) < by_platt) for _ in range(50)])
    errors = calibration_error(by_temperature, right), calibration_error(by_platt, right), chance
    print("| Entities | Temperature | With Platt scaling | Perfect scores, by chance |\n|--:|--:|--:|--:|")
    print(f"| {len(right):,} |", *(f"{100 * error:.1f} |" for error in errors))


def _platt(logits: Floats, right: Bools) -> Floats:
    """The slope and intercept with the least log loss, drawn towards no change."""

    def loss(line: Floats) -> float:
        scaled = line[0] * logits + line[1]
        return (np.logaddexp(0, scaled) - right * scaled).sum() + (line[0] - 1) ** 2 + line[1] ** 2

    return minimize(loss, [1, 0]).x


if __name__ == "__main__":
    typer.run(main)
