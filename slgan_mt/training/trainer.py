"""The training loop: epochs of steps, dev scores, early stopping and checkpoints."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

import torch

from slgan_mt import report
from slgan_mt.config import RunConfig, flat_settings
from slgan_mt.corpus.sentences import Sentences
from slgan_mt.corpus.tasks import Task
from slgan_mt.encoding.ragged import Ints
from slgan_mt.errors import InputError
from slgan_mt.evaluation.evaluator import Evaluator, Outcome, TestSet
from slgan_mt.model.hardware import device_name, precision_name, runs_kernels
from slgan_mt.storage.card import model_card
from slgan_mt.storage.model_folder import save_model
from slgan_mt.storage.spec import Weights
from slgan_mt.tagging.tagger import Tagger
from slgan_mt.training import resuming
from slgan_mt.training.assembly import assemble
from slgan_mt.training.batching import Batcher, default_token_budget
from slgan_mt.training.discriminator_file import built_discriminator, save_discriminator, saved_name
from slgan_mt.training.distributed.engine import Engine
from slgan_mt.training.distributed.optimizer import lr_factor
from slgan_mt.training.distributed.preflight import agree_on_dtype, agree_on_kernels
from slgan_mt.training.distributed.process_group import ProcessGroup
from slgan_mt.training.distributed.supervision import StopRequest
from slgan_mt.training.error_detection import SCORERS, DiscriminatingNetwork, add_error_scores
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.meter import Meter
from slgan_mt.training.progress import SKIPS_IN_A_ROW, Progress
from slgan_mt.training.provenance import software
from slgan_mt.training.tensorboard_logger import TensorBoardLogger

_SMALL_FILES = 2**25  # bytes beside the weights, such as the vocabulary


class Trainer:
    def __init__(
        self,
        config: RunConfig,
        ds_config: dict[str, Any],
        tasks: dict[str, Task],
        folder: RunFolder,
        group: ProcessGroup,
    ) -> None:
        self.config, self.settings, self.tasks, self.folder, self.group = config, config.train, tasks, folder, group
        model, self.spec, self.examples, self._training_text = assemble(config, tasks, not folder.begun_by_0_3)
        dtype = agree_on_dtype(config.train, group)
        agree_on_kernels(model, config, group, dtype)
        budget = config.train.micro_batch_tokens or min(group.gather(default_token_budget(model, group.device)))
        self.batcher = Batcher(self.examples, list(self.spec.heads.values()), config.train, group, budget)
        self.engine = Engine(model, config.train, ds_config, group, dtype)
        if self.engine.graphs:  # smaller graphs fit in the memory of a larger one, but a larger one would take more
            largest = max(self.batcher.epoch(0), key=lambda batch: self.examples.tokens[batch].sum())
            self.engine.graphs.warm_up(self.batcher.of_one_shape(largest))
        self._agree(due=False)
        self.dev = self._evaluator({name: (name, task.dev) for name, task in tasks.items()})
        self.total_steps = self.batcher.per_epoch * config.train.epochs
        self._gan = replace(config.gan, layers=min(config.gan.layers, model.generator.encoder.depth))
        self.progress, self._meter = Progress(), Meter(group)
        self._best_weights: Weights = {}
        self._scored_on = str(group.device), "fp32" if self.spec.is_student else precision_name(dtype)  # as users tag
        self._launch = {
            "encoder": folder.config.start_from or config.encoder,
            "unit": config.unit,
            "device": device_name(group.device),
            "precision": precision_name(dtype),
            "kernels": runs_kernels(group.device),
            "graphs": self.engine.graphs is not None,
            "layout": self.engine.layout,
            "deepspeed": ds_config,
        }

    def run(self, stop: StopRequest, on_epoch: Callable[[list[dict[str, Any]]], bool]) -> dict[str, Any]:
        """Train, save the model of the best epoch on dev, and return the run's metrics."""
        group, folder = self.group, self.folder
        if checkpoint := group.on_first(lambda: folder.begin(self._launch | software())):
            self.progress, self._best_weights = resuming.restore(folder, checkpoint, self.engine, self.spec)
        progress, weights = self.progress, sum(shape.numel() for shape in self.engine.shapes.values())
        group.on_first(lambda: folder.reserve(4 * weights + _SMALL_FILES))
        self._stop, stop.deferred = stop, True
        self._saved_step, self._saved_time = progress.step, time.monotonic()
        self._logger = (
            TensorBoardLogger(folder, self._weights_by_head(), self.engine.optimizer.owners, progress.step)
            if group.first
            else None
        )
        if group.first:
            report.launch(self._launch, progress.step)
        bar = report.ProgressBar(self.total_steps, progress.step, group.first)
        with bar as self._bar, closing(self._logger) if self._logger else nullcontext():
            while not self._has_ended():
                self._end_epoch(self._train_epoch())
                if not self._has_ended() and on_epoch(progress.epochs):
                    break
        return self._finish()

    def step(self, batch: Ints) -> None:
        """One update on a global batch, of which this rank takes its share."""
        step = self.progress.step
        share = self.batcher.share(batch, step, self.engine.graphs is not None)
        self.group.seed(self.settings.seed, step)
        factor = lr_factor(step, self.total_steps, self.settings.warmup)
        measures = self.engine.step(share.micro_batches, step, factor)
        self._meter.add(measures, self.engine.optimizer.squared_norms, share.tokens, share.labelled)
        self.progress.step += 1

    def _has_ended(self) -> bool:
        done = len(self.progress.epochs)
        return done >= self.settings.epochs or done - self.progress.best_epoch >= self.settings.patience

    def _train_epoch(self) -> dict[str, float]:
        settings, progress, began, epoch = self.settings, self.progress, time.perf_counter(), len(self.progress.epochs)
        remaining = self.batcher.epoch(epoch)[max(0, progress.step - epoch * self.batcher.per_epoch) :]
        # A step on a GPU takes milliseconds. So do writing the charts, and agreeing with other ranks.
        on_gpu = self.group.device.type == "cuda"
        log_every = settings.log_every or (25 if on_gpu else min(25, 1 + self.total_steps // 150))
        agree_every = 10 if on_gpu and self.group.world_size > 1 else 1
        self._meter.restart()
        for batch in remaining:
            self.step(batch)
            self._bar.advance(f"epoch {epoch + 1}/{settings.epochs}")
            last, signal = batch is remaining[-1], 0
            due: int = progress.step % (settings.checkpoint_steps or math.inf) == 0
            if last or progress.step % agree_every == 0:
                overdue = time.monotonic() - self._saved_time >= 60 * settings.checkpoint_minutes
                signal, due = self._agree(due or overdue, self._stop.signal)
            if (wait := bool(last or due or signal)) or progress.step % log_every == 0:
                self._log(wait)
            if signal:
                self._halt(signal)
            if due and not progress.skipped_lately:  # a diverging run must not push out its last sound checkpoints
                self._checkpoint()
        return {"sentences": sum(map(len, remaining)), "seconds": time.perf_counter() - began}

    def _agree(self, due: int, signal: int = 0) -> tuple[int, int]:
        """Any rank's signal, and whether a checkpoint is due on any. If one has left its CUDA graphs, all do."""
        signal, due, eager = self.group.largest(signal, due, self.engine.graphs is None)
        if eager and self.engine.graphs:
            self.engine.graphs.disable()
        return signal, due

    def _log(self, wait: bool) -> None:
        step, owners = self.progress.step, self.engine.optimizer.owners
        for reading in self._meter.read(step, lr_factor(step - 1, self.total_steps, self.settings.warmup), wait):
            hopeless = self.progress.count_skips(reading.at_fault(list(self.spec.heads), owners))
            if self._logger:
                self._logger.training(reading, self.progress.skipped)
            if hopeless:
                self._save_best()
                error = InputError(
                    f"By step {reading.step} the loss or gradient of {', '.join(hopeless)} was not finite "
                    f"{SKIPS_IN_A_ROW} times in a row."
                )
                error.add_note(
                    f"{self.folder.model} holds the best epoch's model. "
                    * bool(self._best_weights)
                    + "Lower train.lr or set train.precision=fp32, with amend=true to go on from the last checkpoint "
                    "or overwrite=true to start afresh."
                )
                raise error

    def _end_epoch(self, timing: dict[str, float]) -> None:
        progress, weights = self.progress, self.engine.weights("generator.")
        outcome = self._score_dev(weights)
        mean = fmean(scores["f1"] for scores in outcome.scores.values())
        # A model that has yet to score is not stopped early.
        improved = all(mean > past["dev_mean"] or past["dev_mean"] == 0 for past in progress.epochs)
        progress.epochs.append(timing | {"dev_mean": mean})
        if improved:
            progress.best_epoch, progress.best_dev = len(progress.epochs), outcome.scores
            for name, weight in weights.items():  # one at a time, so that two whole copies never exist
                self._best_weights[name] = weight.clone()
        self._bar.dev_scores(len(progress.epochs), outcome.scores, mean, improved)
        if self._logger:
            self._logger.dev(self.dev, outcome, mean, progress.step)

    def _score_dev(self, weights: Weights) -> Outcome:
        if not self._gan.enabled:
            return self.dev.run(self._tagger(weights), self._spread)
        discriminator = built_discriminator(self.spec, self._gan, self._discriminator_weights())
        network = DiscriminatingNetwork(self.spec, weights, discriminator, *self._scored_on)
        outcome = self.dev.run(Tagger(self.spec, weights, network=network), self._spread, list(SCORERS.values()))
        add_error_scores(self.dev, outcome)
        return outcome

    def _discriminator_weights(self) -> Weights:
        weights = self.engine.weights("discriminator.")
        return {saved_name(f"discriminator.{name}"): weight for name, weight in weights.items()}

    def _finish(self) -> dict[str, Any]:
        progress, spec, tagger = self.progress, self.spec, self._tagger(self._best_weights)
        if progress.skipped == progress.step:
            raise InputError(f"The loss or gradient of {', '.join(progress.skipped_lately[-1])} was never finite.")
        spec.temperatures |= self.dev.fit_temperatures(tagger, self._spread)
        tests = {key: (name, each) for name, task in self.tasks.items() for key, each in task.tests.items()}
        test = self._evaluator(tests).run(tagger, self._spread).scores
        metrics = {"dev": progress.best_dev, "test": test, "best_epoch": progress.best_epoch, "epochs": progress.epochs}
        metrics |= {"skipped_steps": progress.skipped} | self.folder.first_stage_scores()
        if self.group.device.type == "cuda":
            metrics["peak_gpu_bytes"] = torch.cuda.max_memory_reserved()
        sizes = {name: len(task.train) for name, task in self.tasks.items()}
        spec.card = model_card(dict(flat_settings(asdict(self.folder.config))), spec, metrics, sizes)
        try:
            self.group.on_first(lambda: self.folder.reserve(0))
            self._save_best()
            self._save_discriminator()
            self.group.on_first(lambda: self.folder.finish(metrics))
        except InputError:
            with suppress(InputError):  # so that the next launch has only this left to do
                resuming.save(self.folder, self.engine, self.spec, self.progress, self._best_weights)
            raise
        return metrics

    def _weights_by_head(self) -> dict[str, float]:
        return dict(zip(self.spec.heads, self.engine.model.task_weights, strict=True))

    def _evaluator(self, sets: dict[str, tuple[str, Sentences]]) -> Evaluator:
        """Entities of the labels that only the starting model knows are not annotated, so they are not counted."""
        test_sets = {}
        for key, (name, sentences) in sets.items():
            task = self.tasks[name]
            labels = (
                {*task.train.labels, *sentences.labels} if self.config.start_from and task.tags.kind == "ner" else None
            )
            test_sets[key] = TestSet(name, sentences, labels)
        return Evaluator(self.spec, test_sets, self._training_text)

    def _tagger(self, weights: Weights) -> Tagger:
        """A plain copy of the generator: it is what gets saved, and ZeRO-3's hooks have no part in it."""
        return Tagger(self.spec, weights, *self._scored_on)

    def _spread(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Scoring can outlast the seconds between a signal and the kill, so it is given up."""
        results = self.group.spread(lambda item: None if self._stop.signal else function(item), items)
        if signal := self.group.largest(self._stop.signal)[0]:
            self._halt(signal)
        return results

    def _save_best(self) -> None:
        def save() -> None:
            with self.folder.writing():
                save_model(self.folder.model, self.spec, self._best_weights)
                self._training_text.save(self.folder.path)

        if self._best_weights:
            self.group.on_first(save)

    def _save_discriminator(self) -> None:
        def save() -> None:
            with self.folder.writing():
                save_discriminator(self.folder.discriminator, self._gan, weights)

        if self.config.gan.path_noise:  # one that never saw a wrong path calls every label right
            weights = self._discriminator_weights()
            self.group.on_first(save)

    def _checkpoint(self) -> None:
        if self.progress.step > self._saved_step:
            resuming.save(self.folder, self.engine, self.spec, self.progress, self._best_weights)
            self._save_best()
        self._saved_step, self._saved_time = self.progress.step, time.monotonic()
        self._meter.restart()

    def _halt(self, signal: int) -> None:
        self._checkpoint()
        message = f"Stopped with a checkpoint at step {self.progress.step}. The same command goes on from there."
        self.group.on_first(lambda: report.say(message))
        raise SystemExit(128 + signal)
