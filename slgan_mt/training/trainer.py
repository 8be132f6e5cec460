"""The training loop: epochs of steps, dev scores, early stopping and checkpoints."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import torch

from slgan_mt.config import RunConfig
from slgan_mt.data.batch import Batch, Shape, pack
from slgan_mt.data.examples import Example, count_labelled, count_tokens
from slgan_mt.data.sampling import balance
from slgan_mt.data.tasks import Task
from slgan_mt.data.units import Ints
from slgan_mt.errors import InputError
from slgan_mt.model.hardware import runs_kernels
from slgan_mt.report import ProgressBar
from slgan_mt.tagging.evaluation import Evaluation, Outcome, Scores, TestSet
from slgan_mt.tagging.store import Weights, load_model, save_model
from slgan_mt.tagging.tagger import Tagger
from slgan_mt.training.assembly import assemble
from slgan_mt.training.board import Board
from slgan_mt.training.engine import Engine
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.graphs import replayable
from slgan_mt.training.meter import Meter
from slgan_mt.training.preflight import check_fast_path
from slgan_mt.training.ranks import Ranks


@dataclass
class Progress:
    """What a checkpoint holds beside the engine's state. Batches and random numbers follow from the step."""

    layout: str
    step: int = 0
    best_epoch: int = 0
    best_dev: Scores = field(default_factory=dict)
    epochs: list[dict[str, float]] = field(default_factory=list)


def lr_factor(step: int, total: int, warmup: float) -> float:
    """A linear rise and a linear fall, over steps counted from 0. No step has a rate of zero."""
    rising = max(1, round(warmup * total))
    return min((step + 1) / rising, (total - step) / (total - rising + 1))


class Trainer:
    def __init__(
        self, config: RunConfig, ds_config: dict[str, Any], tasks: dict[str, Task], folder: RunFolder, ranks: Ranks
    ) -> None:
        self.config, self.settings, self.tasks, self.folder, self.ranks = config, config.train, tasks, folder, ranks
        model, self.blueprint, self.examples = assemble(config, tasks)
        self._graphs = ds_config["zero_optimization"]["stage"] < 3 and replayable(model, config.train, ranks.device)
        first_epoch = self._batches(epoch=0)
        if runs_kernels(ranks.device):
            batch = self._share(self.examples.take(first_epoch[0]))[0][0]
            self._graphs = check_fast_path(model, batch, config.train, ranks.device, self._graphs)
        self.engine = Engine(model, config.train, ds_config, ranks, self._graphs)
        if self._graphs:  # smaller graphs fit in the memory of a larger one, but a larger one would take more
            largest = max(first_epoch, key=lambda batch: self.examples.tokens[batch].sum())
            self.engine.rehearse(self._share(self.examples.take(largest))[0][0])
        self.dev = Evaluation(
            self.blueprint, {name: TestSet(name, task.dev) for name, task in tasks.items()}, ranks.device
        )
        self.steps_per_epoch = len(first_epoch)
        self.total_steps = self.steps_per_epoch * config.train.epochs
        precision = str(self.engine.dtype).removeprefix("torch.")
        self.progress = Progress(layout=f"ZeRO stage {self.engine.stage} on {ranks.count} rank(s) in {precision}")
        self._best_weights: Weights = {}
        self._meter = Meter(ranks)

    def run(self, on_epoch: Callable[[list[dict[str, Any]]], bool] = lambda epochs: False) -> dict[str, Any]:
        """Train, save the model of the best epoch on dev, and return the run's metrics."""
        self.ranks.on_first(self.folder.begin)
        self._resume()
        progress, owners = self.progress, [part.owner for part in self.engine.optimizer.parts]
        self._board = Board(self.folder.tensorboard, self.config, owners, progress.step) if self.ranks.first else None
        self._last_checkpoint = time.monotonic()
        try:
            with ProgressBar(self.total_steps, progress.step, progress.layout, shown=self.ranks.first) as self._bar:
                while len(progress.epochs) < min(self.settings.epochs, progress.best_epoch + self.settings.patience):
                    self._end_epoch(self._train_epoch())
                    if on_epoch(progress.epochs):
                        break
        finally:
            if self._board:
                self._board.close()
        self._save_best()

        tests = {key: TestSet(name, each) for name, task in self.tasks.items() for key, each in task.tests.items()}
        test = self._evaluate(Evaluation(self.blueprint, tests, self.ranks.device), self._best_weights).scores
        metrics = {"dev": progress.best_dev, "test": test, "best_epoch": progress.best_epoch, "epochs": progress.epochs}
        if self.ranks.device.type == "cuda":
            metrics["peak_gpu_bytes"] = torch.cuda.max_memory_reserved()
        self.ranks.on_first(lambda: self.folder.finish(metrics))
        return metrics

    def step(self, examples: Sequence[Example]) -> None:
        """One update on a global batch, of which this rank takes its share."""
        micro_batches, labelled = self._share(examples)
        self.ranks.seed(self.settings.seed, self.progress.step)
        factor = lr_factor(self.progress.step, self.total_steps, self.settings.warmup)
        self._meter.add(self.engine.step(micro_batches, factor), count_tokens(examples), labelled)
        self.progress.step += 1

    def _share(self, examples: Sequence[Example]) -> tuple[list[Batch[Ints]], list[int]]:
        """This rank's micro-batches, and each task's labelled units in the whole batch."""
        ranks, tag_sets = self.ranks, list(self.blueprint.tasks.values())
        labelled = count_labelled(examples, len(tag_sets))
        shares = balance(examples, ranks.count * self.settings.accumulation)[ranks.rank :: ranks.count]
        shapes = [Shape.fitting(share, self.examples.longest) if self._graphs else None for share in shares]
        return [pack(share, tag_sets, labelled, shape) for share, shape in zip(shares, shapes, strict=True)], labelled

    def _batches(self, epoch: int) -> list[Ints]:
        examples = self.examples.draw(self.settings.temperature, self.settings.seed, epoch)
        size = self.settings.batch_size
        return [examples[start : start + size] for start in range(0, len(examples), size)]

    def _train_epoch(self) -> dict[str, float]:
        progress, began, epoch = self.progress, time.perf_counter(), len(self.progress.epochs)
        remaining = self._batches(epoch)[progress.step - epoch * self.steps_per_epoch :]
        # Writing the charts takes milliseconds, and so does a step on a GPU.
        usual = 25 if self.ranks.device.type == "cuda" else min(25, 1 + self.total_steps // 150)
        log_every = self.settings.log_every or usual
        self._meter.restart()
        for batch in remaining:
            self.step(self.examples.take(batch))
            self._bar.advance(f"epoch {epoch + 1}/{self.settings.epochs}")
            last = batch is remaining[-1]
            if last or progress.step % log_every == 0:
                due = self.ranks.gather(
                    time.monotonic() - self._last_checkpoint >= 60 * self.settings.checkpoint_minutes
                )[0]
                self._log(wait=last or due)
                if due:
                    self._checkpoint()
        return {"sentences": sum(map(len, remaining)), "seconds": time.perf_counter() - began}

    def _log(self, wait: bool) -> None:
        step = self.progress.step
        factor = lr_factor(step - 1, self.total_steps, self.settings.warmup)
        for reading in self._meter.read(step, factor, self.engine.optimizer.squared_norms, wait):
            if not reading.measures.isfinite().all():
                raise InputError(
                    f"The loss is not finite by step {reading.step}. Lower train.lr, or set train.precision=fp32."
                )
            if self._board:
                self._board.training(reading)

    def _end_epoch(self, timing: dict[str, float]) -> None:
        progress, weights = self.progress, self.engine.weights(self.engine.model.generator)
        outcome = self._evaluate(self.dev, weights)
        mean = fmean(scores["f1"] for scores in outcome.scores.values())
        # A model that has yet to score is not stopped early.
        improved = all(mean > past["dev_mean"] or past["dev_mean"] == 0 for past in progress.epochs)
        progress.epochs.append(timing | {"dev_mean": mean})
        if improved:
            progress.best_epoch, progress.best_dev = len(progress.epochs), outcome.scores
            for name, weight in weights.items():  # one at a time, so that two whole copies never exist
                self._best_weights[name] = weight.clone()
        self._bar.dev_scores(len(progress.epochs), outcome.scores, mean, improved)
        if self._board:
            self._board.dev(self.dev, outcome, mean, progress.step)

    def _evaluate(self, evaluation: Evaluation, weights: Weights) -> Outcome:
        """On a plain copy of the generator: it is what gets saved, and ZeRO-3's hooks have no part in it."""
        return evaluation.run(Tagger(self.blueprint, weights, self.ranks.device, self.engine.dtype), self.ranks.spread)

    def _save_best(self) -> None:
        if self._best_weights:
            self.ranks.on_first(lambda: save_model(self.folder.model, self.blueprint, self._best_weights))

    def _checkpoint(self) -> None:
        tag = f"step-{self.progress.step}"  # always a new one: DeepSpeed writes shards in place
        self._save_best()
        self.ranks.on_first(lambda: self.folder.write_progress(tag, asdict(self.progress)))
        self.engine.save_checkpoint(self.folder.checkpoints, tag)
        self.ranks.on_first(lambda: self.folder.prune_checkpoints(keep=(tag, "latest")))
        self._last_checkpoint = time.monotonic()
        self._meter.restart()

    def _resume(self) -> None:
        if tag := self.folder.last_checkpoint():
            saved = Progress(**self.folder.read_progress(tag))
            if saved.layout != self.progress.layout:
                raise InputError(
                    f"The checkpoint in {self.folder.path} is for {saved.layout}, not {self.progress.layout}. "
                    "Launch it the same way, or set overwrite=true."
                )
            self.engine.load_checkpoint(self.folder.checkpoints, tag)
            self.progress = saved
            if saved.best_epoch:
                self._best_weights = load_model(self.folder.model)[1]
