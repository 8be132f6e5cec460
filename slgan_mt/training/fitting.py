"""`slgan_mt.fit`: a run from Python, and from the command line."""

import json
import os
import re
import signal
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slgan_mt.config import RunConfig, load_config, load_ds_config
from slgan_mt.corpus.in_memory import as_file
from slgan_mt.errors import InputError
from slgan_mt.training.folder import saved_settings
from slgan_mt.training.host_process import restoring_process
from slgan_mt.training.run import train

if TYPE_CHECKING:
    from slgan_mt.tagging.tagger import Tagger

_DATA = re.compile(r"tasks\.[^.]+\.(train|dev|test\.[^.]+|test)")
_ONE_SPLIT = re.compile(r"tasks\.[^.]+\.(train|dev)")


class Interrupted(KeyboardInterrupt):
    """SIGINT or SIGTERM has stopped the run. The same call goes on from its last checkpoint."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = signal.Signals(number)


@dataclass(frozen=True)
class Run:
    """A run that has finished."""

    path: Path
    config: RunConfig = field(repr=False)
    metrics: dict[str, Any] = field(repr=False)  # as in its metrics.json

    def tagger(self, device: str | None = None, precision: str = "auto") -> "Tagger":
        """The model of the best epoch, loaded afresh."""
        from slgan_mt.tagging.tagger import Tagger

        return Tagger.from_pretrained(self.path, device, precision)


def fit(
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *overrides: str,
    ds_config: str | os.PathLike[str] | None = None,
    restore_process: bool = True,
    **settings: Any,
) -> Run:
    """Train a run, go on with it, or return it if it has finished.

    `config` is a run's YAML file, or its settings. Further settings go on top of it: first `overrides`, which are
    written `key=value`, and then keywords such as `train={"epochs": 3}`. Where a task names a file, it may be given a
    `datasets.Dataset` or a list of rows instead. A program that ends after the run can do without `restore_process`.
    """
    path = None if config is None or isinstance(config, Mapping) else Path(config).expanduser()
    deepspeed = load_ds_config(None if ds_config is None else Path(ds_config).expanduser())
    with restoring_process() if restore_process else nullcontext():
        given = [*_arguments(config if isinstance(config, Mapping) else {}), *overrides, *_arguments(settings)]
        run = load_config(path, given, saved_settings)
        try:
            return Run(Path(run.output), run, train(run, deepspeed))
        except SystemExit as stop:
            if stop.code not in (128 + signal.SIGINT, 128 + signal.SIGTERM):
                raise
            number = int(stop.code) - 128
    # Outside the handler, or a notebook would keep the trainer alive through its last traceback.
    raise Interrupted(number)


def _arguments(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """As `key=value`, so that they are checked as those of the command line are."""
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and not _ONE_SPLIT.fullmatch(key):
            yield from _arguments(value, f"{key}.")
            continue
        if _DATA.fullmatch(key) and not _names_files(value):
            value = as_file(value, key)
        try:
            yield f"{key}={json.dumps(value, ensure_ascii=False, default=_plain)}"
        except (TypeError, ValueError):
            raise InputError(f"The setting {key} cannot have the type {type(value).__name__}.") from None


def _names_files(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) and value else [value]
    return value is None or all(isinstance(each, str | os.PathLike) for each in items)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)  # NumPy's numbers, and paths
