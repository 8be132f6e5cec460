"""Which model judges which sentence. A model agrees with the labels that it was trained on, right or wrong."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from slgan_mt import report
from slgan_mt.config import RunConfig, without_tests
from slgan_mt.corpus.sentences import Sentences
from slgan_mt.corpus.tasks import folds_of, labelled_sentences
from slgan_mt.errors import InputError, OtherRunError
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.process import free_last_run
from slgan_mt.training.run import train


def assign(
    run: RunConfig, task: str, sentences: Sentences, ds_config: dict[str, Any], out_of_fold: bool = False
) -> Iterator[tuple[RunFolder, Sentences]]:
    """Each finished run with the sentences that it is to judge. A fold is trained when its turn comes."""
    try:
        trained_on = labelled_sentences(run.tasks[task].source(run.tasks[task].train, run.unit))
    except InputError as error:
        raise InputError(f"The audit needs tasks.{task}.train, to tell what the model has seen. {error}") from None
    seen = int(sentences.among(trained_on.wordings).sum())
    if not out_of_fold and 2 * seen < len(sentences):
        if not (folder := RunFolder(run)).model.exists():
            raise InputError(f"{folder.path} holds no model. Train the run first, or add --out-of-fold.")
        if not folder.learnt_from_its_file(task):
            raise InputError(
                f"The model in {folder.path} did not learn {task} from {run.tasks[task].train} as it now is, so "
                f"nothing tells what it has seen. Give the old file as tasks.{task}.train=FILE, or add --out-of-fold."
            )
        if seen:
            report.warn([f"{seen} of {len(sentences)} sentences are training data, which only --out-of-fold can judge"])
        yield folder, sentences
        return
    folds = folds_of(sentences, run.train.folds)
    for fold in sorted(set(folds.tolist())):
        yield _trained(run, fold, ds_config), sentences.where(folds == fold)


def _trained(run: RunConfig, fold: int, ds_config: dict[str, Any]) -> RunFolder:
    output, settings = Path(run.output, "audit", f"fold-{fold}"), replace(run.train, fold=fold, keep_checkpoints=1)
    config = replace(without_tests(run), output=str(output), overwrite=False, amend=False, train=settings)
    try:
        finished = RunFolder(config).finished()
    except OtherRunError:  # the labels have been corrected since, or the settings changed
        finished, config.overwrite = None, True
    if not finished:
        report.say(f"Training fold {fold} of {settings.folds} in {output}")
        with redirect_stdout(sys.stderr):
            train(config, ds_config)
        free_last_run()
    return RunFolder(config)
