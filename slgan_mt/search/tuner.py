"""Ray Tune's side: it takes trials from the store, stops those that ASHA would, and writes back what happens."""

import shutil
import time
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from slgan_mt import report
from slgan_mt.search.charts import write_hparams
from slgan_mt.search.cluster import Resources
from slgan_mt.search.plan import Plan
from slgan_mt.search.ranked import RankedTrial
from slgan_mt.search.ray_internals import asha_stops_last
from slgan_mt.search.settings import arguments
from slgan_mt.search.trial import CAUSE, Job, run_trial
from slgan_mt.search.trial_store import Status, Trial, TrialStore

KEPT_ONE_IN = 3  # at each rung


def tune_trials(store: TrialStore, plan: Plan, resources: Resources, storage: Path) -> None:
    alone = resources.ranks == 1
    # Ray Train reserves its workers' shares itself, and Tune starts no trial that asks for nothing.
    share: Any = {"CPU": resources.cpus, "GPU": resources.gpus} if alone else {"memory": 1}
    unsaved = tune.CheckpointConfig(checkpoint_at_end=False)  # a run keeps its own checkpoints
    tune.Tuner(
        tune.with_resources(run_trial if alone else RankedTrial, tune.PlacementGroupFactory([share])),
        param_space={"storage": str(storage)},
        tune_config=tune.TuneConfig(
            search_alg=ResumableSearcher(store, plan, resources), scheduler=AshaScheduler(store, plan.grace),
            num_samples=-1, max_concurrent_trials=resources.parallel,
            reuse_actors=alone,  # a new process imports for many seconds
        ),
        run_config=tune.RunConfig(name="tune", storage_path=str(storage), verbose=0, checkpoint_config=unsaved),
    ).fit()  # fmt: skip


def falls_behind(trial: Trial, trials: list[Trial], grace: int) -> bool:
    """ASHA's decision on a trial's last epoch. It is replayed from the store, so a restart forgets no rung."""
    rivals = [rival.scores for rival in trials if rival is not trial and rival.status != "failed"]
    return asha_stops_last([*rivals, trial.scores], grace, KEPT_ONE_IN)


class ResumableSearcher(Searcher):
    def __init__(self, store: TrialStore, plan: Plan, resources: Resources) -> None:
        super().__init__()
        self._store, self._plan, self._resources = store, plan, resources

    def suggest(self, trial_id: str) -> Any:
        store, plan = self._store, self._plan
        if not (trial := plan.waiting.pop(0) if plan.waiting else plan.propose()):
            return self.FINISHED
        store.start(trial)
        report.say(f"Trial {trial.name} starts: {' '.join(arguments(trial.settings))}")
        job = Job(store.run(trial), plan.ds_config, self._resources, plan.afterwards)
        return {"name": trial.name, "job": job, "began": time.monotonic() - trial.seconds}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class AshaScheduler(FIFOScheduler):
    def __init__(self, store: TrialStore, grace: int | None) -> None:
        super().__init__()
        self._store, self._grace = store, grace

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        ours = self._ours(trial)
        ours.scores = result["scores"]
        if result.get("finished"):
            return self._end(ours, "finished")
        if self._grace and falls_behind(ours, self._store.trials, self._grace):
            return self._end(ours, "stopped")
        self._store.save()
        report.say(f"Trial {ours.name}, epoch {len(ours.scores)}: dev F1 {100 * ours.scores[-1]:.2f}")
        return self.CONTINUE

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        ours = self._ours(trial)
        folder = self._store.runs / ours.name
        shutil.copy(trial.error_file, folder)
        cause = folder / CAUSE
        ours.error = cause.read_text("utf-8") if cause.exists() else "Its process died, perhaps for lack of memory."
        cause.unlink(missing_ok=True)
        self._end(ours, "failed")

    def _ours(self, trial: Any) -> Trial:
        ours = next(each for each in self._store.trials if each.name == trial.config["name"])
        ours.seconds = time.monotonic() - trial.config["began"]
        return ours

    def _end(self, trial: Trial, status: Status) -> str:
        trial.status = status
        if trial.scores:
            write_hparams(self._store.runs / trial.name / "tensorboard", trial)
        self._store.publish()
        outcome = trial.error or f"dev F1 {100 * trial.score:.2f} in {len(trial.scores)} epoch(s)"
        report.say(f"Trial {trial.name} {status} after {trial.seconds:.0f} s: {outcome}", "red" if trial.error else "")
        return self.STOP
