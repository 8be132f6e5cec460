"""A whole run, from settings to the closing table."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from slgan_mt import report
from slgan_mt.config import RunConfig, without_tests
from slgan_mt.corpus.checks import piece_warnings
from slgan_mt.corpus.tasks import load_tasks, splits_of
from slgan_mt.errors import InputError
from slgan_mt.storage.model_folder import load_model, locate_model
from slgan_mt.training.distributed.supervision import StopRequest
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.process import free_last_run, starting_up
from slgan_mt.training.released_runs import restore_labels

# Called on every rank after each epoch but the last, with the `epochs` of the metrics so far. True ends the run early.
OnEpoch = Callable[[list[dict[str, Any]]], bool]


def train(config: RunConfig, ds_config: dict[str, Any], on_epoch: OnEpoch = lambda epochs: False) -> dict[str, Any]:
    """Train, go on from a checkpoint, or only report a run that has finished. Returns its metrics."""
    speaks = os.environ.get("RANK", "0") == "0"
    folder = RunFolder(config)
    metrics = folder.finished()
    if metrics is None:
        if config.unlabelled and _needs_first_stage(config):
            config = _after_first_stage(config, ds_config, folder, speaks)
        metrics = _train(config, ds_config, folder, speaks, on_epoch)
    elif speaks:
        report.say(f"The run in {folder.path} has finished. Set overwrite=true to train it afresh.")
    if speaks:
        if skipped := metrics.get("skipped_steps"):
            report.warn([f"{skipped} step(s) were skipped, since their loss or gradient was not finite"])
        report.run_table(metrics)
        report.say(f"Model: {folder.model}\nCurves: tensorboard --logdir {folder.tensorboard}")
    return metrics


def _needs_first_stage(config: RunConfig) -> bool:
    """A starting model that lacks one of the data's labels would teach that the unlabelled text has none of it."""
    if not (config.start_from and config.keep_learned):
        return True
    if config.student:
        return False
    known = load_model(locate_model(config.start_from))[0]
    return any({*task.tags.labels} - {*known.labels(name)} for name, task in load_tasks(config)[0].items())


def _after_first_stage(config: RunConfig, ds_config: dict[str, Any], folder: RunFolder, speaks: bool) -> RunConfig:
    """Self-training starts from a model of the labelled files alone, which labels the text."""
    folder.check_inputs()
    first = RunFolder(replace(without_tests(config), output=str(folder.first_stage), unlabelled=[], dictionary=None))
    if not (folder.goes_on or _has_finished(first.config)):
        if speaks:
            report.say("First, training on the labelled files alone")
        _train(first.config, ds_config, first, speaks, lambda epochs: False)
        free_last_run()
    return replace(config, start_from=str(first.model), keep_learned=True)


def _has_finished(first_stage: RunConfig) -> bool:
    """Even under `overwrite`, since only an unfinished run still has the folder of its first stage."""
    try:
        return bool(RunFolder(replace(first_stage, overwrite=False)).finished())
    except InputError:
        if first_stage.overwrite:
            return False
        raise


def _train(
    config: RunConfig, ds_config: dict[str, Any], folder: RunFolder, speaks: bool, on_epoch: OnEpoch
) -> dict[str, Any]:
    with StopRequest() as stop, ExitStack() as stack:
        stack.callback(folder.release)
        with starting_up():
            with folder.reading_inputs():
                tasks, notes = load_tasks(config)
            if folder.begun_by_0_3:
                restore_labels(config, tasks)
            if speaks:
                report.warn(notes)
            # Imported late, so that a bad file or a finished run is reported without waiting for them.
            from slgan_mt.training.distributed.process_group import ProcessGroup
            from slgan_mt.training.distributed.supervision import watching_peers

            group = ProcessGroup()
            stack.enter_context(watching_peers(group))
            stack.enter_context(_explaining_lack_of_memory())
            from slgan_mt.training.trainer import Trainer

            trainer = Trainer(config, ds_config, tasks, folder, group)
            stack.callback(trainer.engine.close)
        if speaks:
            report.warn(piece_warnings(splits_of(tasks), trainer.spec.tokenizer) + trainer.examples.notes)
        return trainer.run(stop, on_epoch)


@contextmanager
def _explaining_lack_of_memory() -> Iterator[None]:
    from slgan_mt.model.torch_internals import is_out_of_memory

    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            "Out of memory. Lower train.micro_batch_tokens (try 1024), or use --ds_config ds_configs/zero3.json or "
            "zero2_offload.json. The run then goes on from its last checkpoint."
        ) from None
