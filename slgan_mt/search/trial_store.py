"""The folder of a sweep or a comparison. Its list of trials is all that a restart needs beside their run folders."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

from omegaconf import OmegaConf

from slgan_mt.config import RunConfig, as_yaml, changed, flat_settings, without_tests
from slgan_mt.errors import InputError
from slgan_mt.search.settings import Settings, arguments
from slgan_mt.storage.files import lock, remove, replacing
from slgan_mt.storage.training_text import FILE as TRAINING_TEXT
from slgan_mt.table_formats import as_csv
from slgan_mt.training.folder import DISCRIMINATOR, RunFolder, saved_settings

FORMAT_VERSION = 1
Status = Literal["unfinished", "finished", "stopped", "failed"]


@dataclass
class Trial:
    name: str
    settings: Settings
    status: Status = "unfinished"
    scores: list[float] = field(default_factory=list)  # mean dev F1 after each epoch
    seconds: float = 0.0
    error: str = ""

    @property
    def score(self) -> float:
        return max(self.scores, default=0.0)

    def row(self) -> dict[str, Any]:
        outcome = {"trial": self.name, "status": self.status, "dev_f1": self.score if self.scores else None}
        cost = {"epochs": len(self.scores), "seconds": round(self.seconds, 1)}
        return outcome | cost | self.settings | {"error": self.error}


class TrialStore:
    def __init__(self, base: RunConfig, command: Literal["sweep", "compare"]) -> None:
        self.base, self.command, self.path = base, command, Path(base.output)
        self.file = self.path / f"slgan-{command}.json"
        self._entries = [self.path / name for name in ("trials", "model", "best.yaml", "trials.csv", "scores.png")]
        self.runs, self.model, self.best_settings, self.table, self.plot = self._entries
        self.trials: list[Trial] = []
        self._discards = self._overwriting = base.overwrite

    @contextmanager
    def taken(self, wanted: Callable[[Settings], bool] = lambda settings: True) -> Iterator[None]:
        """Hold the folder, and read its trials. Raises rather than mix them with those of another run."""
        if not self.file.exists() and (foreign := [path for path in self._entries if path.exists()]):
            raise InputError(f"{foreign[0]} is in the way, and no slgan {self.command} made it. Choose another output.")
        with ExitStack() as held:
            try:
                refusal = f"Another slgan {self.command} is at work in {self.path}."
                held.enter_context(lock(self.file.with_suffix(".lock"), refusal))
            except OSError as error:
                raise InputError(f"Cannot write to the output {self.path}: {error}") from None
            with suppress(InputError) if self.base.overwrite else nullcontext():
                if self.file.exists():
                    self._read(wanted)
            yield
            self._overwriting = False
            self.save()

    def saved_settings(self) -> dict[str, Any]:
        """What the trials so far have in common, which takes the place of defaults that may have changed since."""
        with suppress(KeyError, OSError, StopIteration, TypeError, ValueError):
            trials = json.loads(self.file.read_bytes())["trials"]
            saved = next(filter(None, (saved_settings(self.base, self.runs / trial["name"]) for trial in trials)))
            varied = {"train.keep_checkpoints", *(key for trial in trials for key in trial["settings"])}
            common = {key: value for key, value in flat_settings(saved) if key not in varied}
            return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.from_dotlist(arguments(common))))
        return {}

    def begin(self) -> None:
        """Call once the inputs have been checked. This is where `overwrite` discards."""
        for path in (*self._entries, self.path / TRAINING_TEXT) if self._discards else ():
            remove(path)
        self.save()

    def add(self, settings: Settings) -> Trial:
        self.trials.append(Trial(f"{len(self.trials) + 1:03}", settings))
        return self.trials[-1]

    def start(self, trial: Trial) -> None:
        if trial.status == "failed":
            shutil.rmtree(self.runs / trial.name, ignore_errors=True)
            trial.status, trial.scores, trial.seconds, trial.error = "unfinished", [], 0.0, ""
        self.save()
        (self.runs / trial.name).mkdir(parents=True, exist_ok=True)

    def run(self, trial: Trial) -> RunConfig:
        run = self._changed(trial, self.runs / trial.name)
        run.train.keep_checkpoints = 1
        return without_tests(run) if self.command == "sweep" else run

    @property
    def best(self) -> Trial | None:
        finished = [trial for trial in self.trials if trial.status == "finished"]
        return max(finished, key=lambda trial: trial.score, default=None)

    def save(self) -> None:
        state = {"overwriting": self._overwriting, "trials": list(map(asdict, self.trials))}
        with replacing(self.file) as file:
            json.dump({"format_version": FORMAT_VERSION} | state, file, indent=2)

    def publish(self) -> None:
        """Bring the results up to date, and remove all weights but the best model and what unfinished trials need."""
        self.save()
        if best := self.best:
            if (model := self.runs / best.name / "model").exists():
                shutil.rmtree(self.model, ignore_errors=True)
                model.rename(self.model)
            if (hashes := self.runs / best.name / TRAINING_TEXT).exists():
                hashes.replace(self.path / TRAINING_TEXT)
            with replacing(self.best_settings) as file:
                file.write(as_yaml(self._changed(best, self.path / f"best-{best.name}")))
        for trial in self.trials:
            for weights in (
                ("checkpoints", "model", DISCRIMINATOR, TRAINING_TEXT) if trial.status != "unfinished" else ()
            ):
                remove(self.runs / trial.name / weights)
        with replacing(self.table) as file:
            file.write(as_csv([trial.row() for trial in self.trials]))

    def _changed(self, trial: Trial, output: Path) -> RunConfig:
        run = changed(self.base, arguments(trial.settings), self.path)
        return replace(run, output=str(output), overwrite=False, amend=False)

    def _read(self, wanted: Callable[[Settings], bool]) -> None:
        try:
            saved = json.loads(self.file.read_bytes())
            if saved["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its format version is {saved['format_version']}, not {FORMAT_VERSION}")
            if self.base.overwrite and not saved["overwriting"]:  # or else this is that command again, after a kill
                return
            trials = [Trial(**trial) for trial in saved["trials"]]
            change = next(filter(None, (self._change(trial, wanted) for trial in trials)), None)
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise InputError(f"Cannot go on from {self.file}: {error}") from None
        if change:
            raise InputError(f"{self.path} holds trials {change}. Choose another output, or set overwrite=true.")
        self.trials, self._discards = trials, False

    def _change(self, trial: Trial, wanted: Callable[[Settings], bool]) -> str | None:
        if not wanted(trial.settings):
            return f"outside this space, such as {' '.join(arguments(trial.settings))}"
        folder = RunFolder(self.run(trial))
        has_learned = not trial.error and (trial.scores or folder.checkpoints.newest_first())
        return folder.first_change() if has_learned else None
