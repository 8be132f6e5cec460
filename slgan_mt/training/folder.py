"""A run's folder: what it already holds, and what may be removed from it."""

import fcntl
import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from slgan_mt.config import RunConfig, flat_settings
from slgan_mt.data.readers import checksum
from slgan_mt.errors import InputError

CHECKPOINT_VERSION = 1
_HARMLESS_TO_CHANGE = ("output", "overwrite", "train.checkpoint_minutes", "train.cuda_graphs", "train.log_every")


class RunFolder:
    def __init__(self, config: RunConfig) -> None:
        self.path, self._config = Path(config.output), config
        self.model, self.tensorboard, self.checkpoints = (
            self.path / name for name in ("model", "tensorboard", "checkpoints")
        )
        self._settings, self._metrics = self.path / "config.yaml", self.path / "metrics.json"
        self._inputs = self.path / "slgan-inputs.json"  # also the sign that a run made this folder
        self._results = [self._metrics, self.checkpoints, self.model, self.path / "model.partial", self.tensorboard]

    def finished(self) -> dict[str, Any] | None:
        """The metrics, if this very run has finished. Raises rather than train over the results of another."""
        if not self._inputs.exists():
            if foreign := [path for path in (self._settings, *self._results) if path.exists()]:
                raise InputError(f"{foreign[0]} is in the way, and no run made it. Choose another output.")
            return None
        if self._config.overwrite or not (self._metrics.exists() or self.model.exists() or self.last_checkpoint()):
            return None
        try:
            change = self.first_change()
        except (AttributeError, KeyError, OSError, json.JSONDecodeError, yaml.YAMLError) as error:
            change = f"whose settings cannot be read ({error})"
        if change:
            raise InputError(f"{self.path} holds a run {change}. Choose another output, or set overwrite=true.")
        return json.loads(self._metrics.read_bytes()) if self._metrics.exists() else None

    def begin(self) -> None:
        """Take the folder for this process, and clear it unless there is a checkpoint to go on from."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = self._inputs.open("a")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another run is training in {self.path}. Choose another output.") from None
        except OSError as error:
            raise InputError(f"Cannot write to the output {self.path}: {error}") from None
        if self.finished():  # since this process first looked
            raise InputError(f"Another run has just finished in {self.path}. Run this again to see its scores.")
        if self._config.overwrite or not self.last_checkpoint():
            for path in self._results:
                _remove(path)
        self.checkpoints.mkdir(exist_ok=True)
        self._inputs.write_text(json.dumps(self._checksums(), indent=2))
        settings = asdict(self._config) | {"overwrite": False}
        self._settings.write_text(yaml.safe_dump(settings, allow_unicode=True, sort_keys=False), encoding="utf-8")

    def finish(self, metrics: dict[str, Any]) -> None:
        draft = self.checkpoints / "metrics.json"
        draft.write_text(json.dumps(metrics, ensure_ascii=False, indent=2), encoding="utf-8")
        draft.replace(self._metrics)
        self.prune_checkpoints(keep=())
        self._lock.close()

    def last_checkpoint(self) -> str | None:
        latest = self.checkpoints / "latest"  # DeepSpeed writes it once every shard is whole
        return latest.read_text().strip() if latest.exists() else None

    def write_progress(self, tag: str, progress: dict[str, Any]) -> None:
        (self.checkpoints / tag).mkdir(exist_ok=True)
        (self.checkpoints / tag / "progress.json").write_text(
            json.dumps({"format_version": CHECKPOINT_VERSION} | progress)
        )

    def read_progress(self, tag: str) -> dict[str, Any]:
        try:
            progress = json.loads((self.checkpoints / tag / "progress.json").read_bytes())
            if (version := progress.pop("format_version")) != CHECKPOINT_VERSION:
                raise ValueError(f"its format version is {version}, and this slgan-mt reads {CHECKPOINT_VERSION}")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot go on from {self.checkpoints / tag}: {error}") from None
        return progress

    def prune_checkpoints(self, keep: tuple[str, ...]) -> None:
        for path in self.checkpoints.iterdir():
            if path.name not in keep:
                _remove(path)

    def first_change(self) -> str | None:
        saved = yaml.safe_load(self._settings.read_bytes())
        if list(saved["tasks"]) != list(self._config.tasks):  # the heads are in this order
            return f"with the tasks {', '.join(saved['tasks'])}, not {', '.join(self._config.tasks)}"
        before = dict(flat_settings(saved))
        now = dict(flat_settings(asdict(self._config)))
        # A setting newer than the run is not a change, but a test set that it lacks is.
        for key in [*before, *(key for key in now if key.startswith("tasks."))]:
            if before.get(key) != now.get(key) and key not in _HARMLESS_TO_CHANGE and key not in self._files():
                return f"with {key}={before.get(key)}, not {now.get(key)}"
        checksums = json.loads(self._inputs.read_bytes())
        changed = [key for key, now in self._checksums().items() if checksums.get(key) != now]
        return f"on other contents of {changed[0]} ({self._files()[changed[0]]})" if changed else None

    def _files(self) -> dict[str, str]:
        """The data files by setting. They are compared by content, so a run can move with its data."""
        settings = flat_settings(asdict(self._config)["tasks"], "tasks.")
        return {key: path for key, path in settings if path and key.split(".")[2] in ("train", "dev", "test")}

    def _checksums(self) -> dict[str, str]:
        tasks, unit = self._config.tasks, self._config.unit
        return {key: checksum(tasks[key.split(".")[1]].source(path, unit)) for key, path in self._files().items()}


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
