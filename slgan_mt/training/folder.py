"""A run's folder: what it already holds, and what may be removed from it."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from os import truncate
from pathlib import Path
from typing import Any

import yaml
from safetensors import SafetensorError

from slgan_mt.config import RunConfig, as_yaml, flat_settings
from slgan_mt.data.readers import checksum
from slgan_mt.errors import InputError
from slgan_mt.storage.files import flush, lock, remove, replacing
from slgan_mt.training.checkpoints import Checkpoint, Checkpoints

DISCRIMINATOR = "discriminator.safetensors"
# How a run is carried out, and not what it learns.
_FREE = re.compile(
    r"output|overwrite|amend"
    r"|train\.(accumulation|micro_batch_tokens|cuda_graphs|log_every|checkpoint_\w+|keep_checkpoints)"
)
# These leave the model's shape and the batches as they are.
_AMENDABLE = re.compile(
    r"gan\.(lambda_|tau|alpha)|tasks\.[^.]+\.weight"
    r"|train\.(epochs|patience|\w*lr|warmup|weight_decay|clip|dropout|precision|crf)"
)


class RunFolder:
    def __init__(self, config: RunConfig) -> None:
        self.path, self.config = Path(config.output), config
        self.model, self.tensorboard = self.path / "model", self.path / "tensorboard"
        self.discriminator = self.path / DISCRIMINATOR
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self._settings, self._metrics = self.path / "config.yaml", self.path / "metrics.json"
        self._inputs = self.path / "slgan-inputs.json"  # also the sign that a run made this folder
        self._launches = self.path / "launches.jsonl"
        self._results = (
            self._metrics,
            self.checkpoints.path,
            self.model,
            self.discriminator,
            self.tensorboard,
            self._launches,
        )
        self._held = ExitStack()

    def finished(self) -> dict[str, Any] | None:
        """The metrics, if this very run has finished. Raises rather than train over the results of another."""
        if (source := self.config.start_from) and Path(source) in (self.path, self.model):
            raise InputError(f"The run would replace the model that it starts from, {source}. Choose another output.")
        if not self._inputs.exists():
            if foreign := [path for path in (self._settings, *self._results) if path.exists()]:
                raise InputError(f"{foreign[0]} is in the way, and no run made it. Choose another output.")
            return None
        done, resumable = self._metrics.exists(), bool(self.checkpoints.newest_first())
        if self.config.overwrite or not (done or resumable or self.model.exists()):
            return None
        try:
            change, lasting = self.first_change(), self.first_change(amended=True)
            metrics = json.loads(self._metrics.read_bytes()) if done else None
        except (AttributeError, KeyError, OSError, TypeError, json.JSONDecodeError, yaml.YAMLError) as error:
            change = lasting = f"whose settings or scores cannot be read ({error})"
        amendable = resumable and not (done or lasting)
        if change and not (amendable and self.config.amend):
            amend = "Set amend=true to go on with the change. " * amendable
            raise InputError(
                f"{self.path} holds a run {lasting or change}. {amend}"
                "For a new run, choose another output or set overwrite=true."
            )
        return metrics

    def begin(self, launch: dict[str, Any]) -> Checkpoint | None:
        """Take the folder for this process, and clear it unless there is a checkpoint to go on from."""
        with self.writing():
            refusal = f"Another run is training in {self.path}. Choose another output."
            self._held.enter_context(lock(self.path / ".lock", refusal))
            if self.finished():  # since this process first looked
                raise InputError(f"Another run has just finished in {self.path}. Run this again to see its scores.")
            checkpoint = self._own_checkpoint() if self.config.overwrite else self.checkpoints.last_intact()
            if checkpoint is None:
                for path in self._results:
                    remove(path)
            else:  # first, since the disk may be full
                self.checkpoints.discard_draft()
                self.checkpoints.prune(checkpoint.path, self.config.train.keep_checkpoints)
            _write(self._inputs, json.dumps(self._checksums, indent=2))
            _write(self._settings, as_yaml(self.config))
            self.checkpoints.path.mkdir(exist_ok=True)
            with self._launches.open("a") as file:
                start = {"checkpoint": checkpoint and checkpoint.path.name, "settings": asdict(self.config)}
                print(json.dumps(launch | start), file=file)
        return checkpoint

    def finish(self, metrics: dict[str, Any]) -> None:
        with self.writing():
            _write(self._metrics, json.dumps(metrics, ensure_ascii=False, indent=2))
            flush(self.model, *self.path.glob(DISCRIMINATOR))
            for path in self.checkpoints.path.iterdir():
                remove(path)

    def release(self) -> None:
        self._held.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, SafetensorError) as error:
            self.checkpoints.discard_draft()
            raise InputError(
                f"Cannot write to {self.path}: {error}. If the disk is full, free some of it or lower "
                "train.keep_checkpoints. The same command goes on from the last checkpoint."
            ) from None

    def curves(self) -> dict[str, int]:
        """How long each event file is."""
        return {path.name: path.stat().st_size for path in self.tensorboard.glob("events.out.tfevents.*")}

    def rewind_curves(self, earlier: dict[str, int]) -> None:
        """Take back what was logged after a checkpoint, since those steps will be logged again."""
        for name, size in self.curves().items():
            if name not in earlier:
                (self.tensorboard / name).unlink()
            elif size > earlier[name]:
                truncate(self.tensorboard / name, earlier[name])

    def first_change(self, amended: bool = False) -> str | None:
        """How the folder's run differs from this one; if `amended`, leaving out what `amend` allows."""
        saved = yaml.safe_load(self._settings.read_bytes())
        if list(saved["tasks"]) != list(self.config.tasks):  # the heads are in this order
            return f"with the tasks {', '.join(saved['tasks'])}, not {', '.join(self.config.tasks)}"
        before = dict(flat_settings(asdict(RunConfig()))) | dict(flat_settings(saved))  # a setting may be newer
        now, files = dict(flat_settings(asdict(self.config))), self._files()
        if not self.config.train.fold:  # nothing is left out, however many folds there are
            before["train.folds"] = now["train.folds"]
        for key in before | now:
            allowed = key in files or _FREE.fullmatch(key) or (amended and _AMENDABLE.fullmatch(key))
            if before.get(key) != now.get(key) and not allowed:
                return f"with {key}={before.get(key)}, not {now.get(key)}"
        recorded = json.loads(self._inputs.read_bytes())
        changed = [key for key, contents in self._checksums.items() if recorded.get(key) != contents]
        return f"on other contents of {changed[0]} ({files[changed[0]]})" if changed else None

    def learnt_from_its_file(self, task: str) -> bool:
        """Whether the folder's run had this task, of this kind, on what its training file holds now."""
        settings, unit = self.config.tasks[task], self.config.unit
        with suppress(KeyError, OSError, TypeError, ValueError, yaml.YAMLError):
            saved, recorded = yaml.safe_load(self._settings.read_bytes()), json.loads(self._inputs.read_bytes())
            then = saved["tasks"][task]["kind"], saved["unit"], recorded[f"tasks.{task}.train"]
            return then == (settings.kind, unit, checksum(settings.source(settings.train, unit)))
        return False

    def _own_checkpoint(self) -> Checkpoint | None:
        """A command with `overwrite` that is run again after an interruption does not discard its own work."""
        with suppress(IndexError, KeyError, OSError, ValueError):
            repeated = json.loads(self._launches.read_bytes().splitlines()[-1])["settings"]["overwrite"]
            if repeated and not self._metrics.exists() and not self.first_change():
                return self.checkpoints.last_intact()
        return None

    def _files(self) -> dict[str, str]:
        """The data files by setting. They are compared by content, so a run can move with its data."""
        settings = flat_settings(asdict(self.config)["tasks"], "tasks.")
        return {key: path for key, path in settings if path and key.split(".")[2] in ("train", "dev", "test")}

    @cached_property
    def _checksums(self) -> dict[str, str]:
        tasks, unit = self.config.tasks, self.config.unit
        return {key: checksum(tasks[key.split(".")[1]].source(path, unit)) for key, path in self._files().items()}


def _write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)
