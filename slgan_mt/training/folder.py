"""A run's folder: what it already holds, and what may be removed from it."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from os import posix_fallocate, truncate
from pathlib import Path
from typing import Any

import yaml
from safetensors import SafetensorError

from slgan_mt.config import Files, RunConfig, TaskConfig, as_yaml, flat_settings
from slgan_mt.corpus.unlabelled import text_checksum
from slgan_mt.data.readers import checksum
from slgan_mt.data.sentence import HUB
from slgan_mt.errors import InputError, OtherRunError
from slgan_mt.storage import training_text
from slgan_mt.storage.files import flush, lock, remove, replacing
from slgan_mt.storage.model_folder import RUN_MARK
from slgan_mt.training.checkpoints import Checkpoint, Checkpoints

DISCRIMINATOR = "discriminator.safetensors"
_TEXT_FILES = ("unlabelled", "dictionary")
_RESERVE = ".reserve"
_MODEL_FORMAT = "model_format"  # a key beside the checksums of the inputs
# How a run is carried out, and not what it learns.
_FREE = re.compile(
    r"output|overwrite|amend|tasks\.[^.]+\.keep_out"
    r"|train\.(accumulation|micro_batch_tokens|cuda_graphs|log_every|checkpoint_\w+|keep_checkpoints)"
)
# These leave the model's shape and the batches as they are.
_AMENDABLE = re.compile(
    r"gan\.(lambda_|tau|alpha)|tasks\.[^.]+\.weight"
    r"|train\.(epochs|patience|\w*lr|warmup|weight_decay|clip|dropout|masking|swapping|precision|crf)"
)


class RunFolder:
    def __init__(self, config: RunConfig) -> None:
        self.path, self.config = Path(config.output), config
        self.model, self.tensorboard = self.path / "model", self.path / "tensorboard"
        self.discriminator = self.path / DISCRIMINATOR
        self.first_stage = self.path / ".first-stage"  # of self-training: a run of its own, kept until this one ends
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self._settings, self._metrics = self.path / "config.yaml", self.path / "metrics.json"
        self._inputs = self.path / RUN_MARK
        self._launches = self.path / "launches.jsonl"
        self._results = [self._metrics, self.checkpoints.path, self.model, self.discriminator, self.tensorboard]
        self._results += [self._launches, self.path / training_text.FILE, self.path / _RESERVE]
        self._held, self._begun = ExitStack(), False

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
        unreadable = None
        try:
            change, lasting = self.first_change(), self.first_change(amended=True)
            metrics = json.loads(self._metrics.read_bytes()) if done else None
        except (AttributeError, KeyError, OSError, TypeError, json.JSONDecodeError, yaml.YAMLError) as error:
            change = lasting = unreadable = f"whose settings or scores cannot be read ({error})"
        amendable = resumable and not (done or lasting)
        if change and not (amendable and self.config.amend):
            amend = "Set amend=true to go on with the change. " * amendable
            raise (InputError if unreadable else OtherRunError)(
                f"{self.path} holds a run {lasting or change}. {amend}"
                "For a new run, choose another output or set overwrite=true."
            )
        if done and not self.model.exists():
            raise InputError(
                f"The run in {self.path} has finished, but {self.model} is gone. Restore it, or set overwrite=true to "
                "train it afresh."
            )
        return metrics

    @contextmanager
    def reading_inputs(self) -> Iterator[None]:
        """Around the reading of the data, so that the checksums which are recorded are those of what was read."""
        before = self._checksums
        yield
        del self._checksums
        if changed := [key for key, contents in self._checksums.items() if contents != before[key]]:
            raise InputError(f"{self._files()[changed[0]]} changed while the run was starting. Run this again.")

    def check_inputs(self) -> None:
        """Raises if a file cannot be read."""
        _ = self._checksums

    @property
    def goes_on(self) -> bool:
        """Whether the run goes on from a checkpoint."""
        return bool(self.checkpoints.newest_first()) and (not self.config.overwrite or self._is_requeued())

    @cached_property
    def begun_by_0_3(self) -> bool:
        """Whether this goes on with an unfinished run whose model has format 1."""
        return self.goes_on and _MODEL_FORMAT not in json.loads(self._inputs.read_bytes())

    def begin(self, launch: dict[str, Any]) -> Checkpoint | None:
        """Take the folder for this process, and clear it unless there is a checkpoint to go on from."""
        with self.writing():
            refusal = f"Another run is training in {self.path}. Choose another output."
            self._held.enter_context(lock(self.path / ".lock", refusal))
            self._begun = True
            if self.finished():  # since this process first looked
                raise InputError(f"Another run has just finished in {self.path}. Run this again to see its scores.")
            model_format = {} if self.begun_by_0_3 else {_MODEL_FORMAT: 2}
            checkpoint = self._own_checkpoint() if self.config.overwrite else self.checkpoints.last_intact()
            if checkpoint is None:
                for path in self._results:
                    remove(path)
            else:  # first, since the disk may be full
                self.checkpoints.discard_draft()
                self.checkpoints.prune(checkpoint.path, self.config.train.keep_checkpoints)
            _write(self._inputs, json.dumps(self._checksums | model_format, indent=2))
            _write(self._settings, as_yaml(self.config))
            self.checkpoints.path.mkdir(exist_ok=True)
            with self._launches.open("a") as file:
                start = {"checkpoint": checkpoint and checkpoint.path.name, "settings": asdict(self.config)}
                print(json.dumps(launch | start), file=file)
        return checkpoint

    def reserve(self, size: int) -> None:
        """Set disk space aside for the results, so that a disk that fills up meanwhile cannot lose the whole run."""
        with self.writing():
            remove(self.path / _RESERVE)
            if size:
                with (self.path / _RESERVE).open("wb") as file:
                    posix_fallocate(file.fileno(), 0, size)

    def finish(self, metrics: dict[str, Any]) -> None:
        with self.writing():
            _write(self._metrics, json.dumps(metrics, ensure_ascii=False, indent=2))
            flush(self.model, *self.path.glob(DISCRIMINATOR))
            for path in self.checkpoints.path.iterdir():
                remove(path)
            remove(self.first_stage)

    def first_stage_scores(self) -> dict[str, Any]:
        """What self-training began with, for the run's metrics."""
        path = self.first_stage / self._metrics.name
        return (
            {"first_stage_dev": json.loads(path.read_bytes())["dev"]}
            if self.config.unlabelled and path.exists()
            else {}
        )

    def release(self) -> None:
        if self._begun:
            (self.path / _RESERVE).unlink(missing_ok=True)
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
        saved = read_settings(self.path)
        if list(saved["tasks"]) != list(self.config.tasks):  # the heads are in this order
            return f"with the tasks {', '.join(saved['tasks'])}, not {', '.join(self.config.tasks)}"
        defaults = RunConfig(tasks=dict.fromkeys(saved["tasks"], TaskConfig()))  # a setting may be newer than the run
        before = dict(flat_settings(asdict(defaults))) | dict(flat_settings(saved))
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
        with suppress(InputError):  # no checkpoint is whole
            return self.checkpoints.last_intact() if self._is_requeued() else None
        return None

    def _is_requeued(self) -> bool:
        with suppress(IndexError, KeyError, OSError, ValueError):
            repeated = json.loads(self._launches.read_bytes().splitlines()[-1])["settings"]["overwrite"]
            return repeated and not self._metrics.exists() and not self.first_change()
        return False

    def _files(self) -> dict[str, Files]:
        """The data files by setting. They are compared by content, so a run can move with its data."""
        settings = flat_settings(asdict(self.config)["tasks"], "tasks.")
        files = {key: path for key, path in settings if path and key.split(".")[2] in ("train", "dev", "test")}
        return files | {key: path for key in _TEXT_FILES if (path := getattr(self.config, key))}

    @cached_property
    def _checksums(self) -> dict[str, str]:
        tasks, unit = self.config.tasks, self.config.unit
        return {
            key: text_checksum(path) if key in _TEXT_FILES else checksum(tasks[key.split(".")[1]].source(path, unit))
            for key, path in self._files().items()
        }


def read_settings(folder: Path) -> dict[str, Any]:
    """Those of the run in `folder`. Before there was the setting, a starting model's other tasks were dropped."""
    saved = yaml.safe_load((folder / "config.yaml").read_bytes())
    if (source := saved.get("start_from")) and not source.startswith(("/", HUB)):  # hub names once had no prefix
        saved["start_from"] = HUB + source
    return {"keep_learned": not saved.get("start_from")} | saved


def saved_settings(config: RunConfig, folder: Path | None = None) -> dict[str, Any]:
    """What the run in the output folder goes on with, where the command sets nothing. Its data is the command's."""
    folder = folder or Path(config.output)
    has_learned = (folder / "metrics.json").exists() or any(folder.glob("checkpoints/step-*"))
    if config.overwrite or not (folder / RUN_MARK).exists() or not has_learned:
        return {}
    with suppress(AttributeError, KeyError, OSError, TypeError, yaml.YAMLError):  # `finished` says what is wrong
        saved = read_settings(folder)
        saved["tasks"] = {
            name: {
                key: value
                for key, value in saved["tasks"].get(name, {}).items()
                if key not in ("train", "dev", "test", "keep_out")
            }
            for name in config.tasks
        }
        return {key: value for key, value in saved.items() if key not in ("output", "start_from", *_TEXT_FILES)}
    return {}


def _write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)
