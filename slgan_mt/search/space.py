"""A search space: read from YAML, checked against a run, and drawn from by Optuna."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any, Literal

import numpy as np
import optuna
from omegaconf import OmegaConf
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from slgan_mt.config import RunConfig, flat_settings, read_yaml
from slgan_mt.errors import InputError
from slgan_mt.search.settings import Settings, arguments, flat, vary
from slgan_mt.search.trial_store import Trial

Search = Literal["tpe", "random", "grid"]

_FIELDS = ("low", "high", "log", "points", "choices", "first")
_FORMS = "Write a list of choices, or a range such as {low: 0.1, high: 2, log: true}."
_DRAWS = 20  # that give only settings already tried, before the grid is asked for new ones


class Axis:
    """The values of one setting. Each that the file names is checked, and typed, as the run's own would be."""

    def __init__(self, key: str, given: dict[str, Any], base: RunConfig, folder: Path) -> None:
        self.runs: list[RunConfig] = []

        def typed(value: Any) -> Any:
            self.runs.append(vary(base, arguments({key: value}), folder))
            if key not in (settings := flat(self.runs[-1])):
                raise InputError(f"{key} is a group of settings. Name one of them.")
            return settings[key]

        self.distribution: CategoricalDistribution | FloatDistribution | IntDistribution
        self.listed, self.log, points = "choices" in given, given.get("log", False), given.get("points", 3)
        if given.keys() - {"first"} == {"choices"} and isinstance(given["choices"], list) and given["choices"]:
            self.grid = list(dict.fromkeys(map(typed, given["choices"])))
            self.distribution = CategoricalDistribution(self.grid)
        elif given.keys() >= {"low", "high"} and not self.listed:
            low, high = typed(given["low"]), typed(given["high"])
            if not {type(low), type(high)} <= {int, float} or low >= high:
                raise InputError(f"{key} needs numbers with low below high, or else a list of choices.")
            if not isinstance(self.log, bool) or (self.log and low <= 0):
                raise InputError(f"{key}: log is true or false, and true needs a low above 0.")
            if not isinstance(points, int) or not 2 <= points <= 1000:
                raise InputError(f"{key}: points is a whole number from 2 to 1000.")
            self.distribution = (IntDistribution if isinstance(low, int) else FloatDistribution)(low, high, self.log)
            spaced = np.geomspace(low, high, points) if self.log else np.linspace(low, high, points)
            self.grid = list(dict.fromkeys(map(self.rounded, spaced.tolist())))
        else:
            raise InputError(f"{key} has no values that can be tried. {_FORMS}")
        own = flat(base).get(key)
        self.first = typed(given["first"]) if "first" in given else own if own in self else self.grid[0]
        if self.first not in self:
            raise InputError(f"{key}: first is {self.first}, which is not among its values.")

    def __contains__(self, value: Any) -> bool:
        if isinstance(span := self.distribution, CategoricalDistribution):
            return value in span.choices
        return value is not None and span.low <= value <= span.high

    def rounded(self, value: Any) -> Any:
        """Short enough for a table to show the very value that was trained with."""
        if isinstance(span := self.distribution, FloatDistribution):
            return min(max(float(f"{value:.4g}"), span.low), span.high)
        return round(value) if isinstance(span, IntDistribution) else value


class Space:
    def __init__(self, path: Path, base: RunConfig) -> None:
        given: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, value in flat_settings(OmegaConf.to_container(read_yaml(path))):
            key, _, field = str(name).rpartition(".")
            if field not in _FIELDS and not isinstance(value, list):
                raise InputError(f"{path}: cannot read {name}: {value}. {_FORMS}")
            given[key if field in _FIELDS else name][field if field in _FIELDS else "choices"] = value
        if not given:
            raise InputError(f"{path} names no setting to search.")
        try:
            self.axes = {key: Axis(key, each, base, path.parent) for key, each in given.items()}
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self._seed, self.runs = base.train.seed, [run for axis in self.axes.values() for run in axis.runs]
        enabled = self.axes["gan.enabled"].grid if "gan.enabled" in given else [base.gan.enabled]
        if not any(enabled) and (idle := [key for key in given if key.startswith("gan.") and key != "gan.enabled"]):
            raise InputError(f"{path}: {idle[0]} has no effect while gan.enabled is false.")

    def holds(self, settings: Settings) -> bool:
        return settings.keys() == self.axes.keys() and all(value in self.axes[key] for key, value in settings.items())

    def propose(self, trials: Sequence[Trial], search: Search) -> Settings | None:
        """Settings that no trial has, if any are left. They follow from the trials alone, so nothing is restored."""
        first = {key: axis.first for key, axis in self.axes.items()}
        points = product(*(axis.grid for axis in self.axes.values()))
        grid = (dict(zip(self.axes, point, strict=True)) for point in points)
        tried = [trial.settings for trial in trials]
        candidates = chain([first], () if search == "grid" else self._draws(trials, search == "tpe"), grid)
        return next((settings for settings in candidates if settings not in tried), None)

    def _draws(self, trials: Sequence[Trial], learn: bool) -> Iterator[Settings]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = int(np.random.SeedSequence([self._seed, len(trials)]).generate_state(1)[0])
        samplers = optuna.samplers
        sampler = samplers.TPESampler(seed=seed, constant_liar=True) if learn else samplers.RandomSampler(seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        distributions: dict[str, Any] = {key: axis.distribution for key, axis in self.axes.items()}
        for trial in trials:
            # A failed trial counts as pruned before its first score, which ranks it last.
            state = {"finished": TrialState.COMPLETE, "unfinished": TrialState.RUNNING}.get(trial.status)
            study.add_trial(create_trial(
                state=TrialState.PRUNED if state is None else state, params=trial.settings, distributions=distributions,
                value=trial.score if trial.status == "finished" else None,
                intermediate_values={len(trial.scores): trial.score} if trial.status == "stopped" else {},
            ))  # fmt: skip
        for _ in range(_DRAWS):
            yield {key: self.axes[key].rounded(value) for key, value in study.ask(distributions).params.items()}
