"""Ray Tune's side: it takes trials from the ledger, stops those that ASHA would, and writes back what happens."""

import re
import shutil
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search import Searcher

from slgan_mt import report
from slgan_mt.search.charts import write_hparams
from slgan_mt.search.cluster import Resources
from slgan_mt.search.ledger import Ledger, Status, Trial
from slgan_mt.search.plan import Plan
from slgan_mt.search.ranked import RankedTrial
from slgan_mt.search.settings import arguments
from slgan_mt.search.trial import Job, run_trial

KEPT_ONE_IN = 3  # at each rung


def tune_trials(ledger: Ledger, plan: Plan, resources: Resources, storage: Path) -> None:
    alone = resources.ranks == 1
    # Ray Train reserves its workers' shares itself, and Tune starts no trial that asks for nothing.
    share: Any = {"CPU": resources.cpus, "GPU": resources.gpus} if alone else {"memory": 1}
    unsaved = tune.CheckpointConfig(checkpoint_at_end=False)  # a run keeps its own checkpoints
    tune.Tuner(
        tune.with_resources(run_trial if alone else RankedTrial, tune.PlacementGroupFactory([share])),
        param_space={"storage": str(storage)},
        tune_config=tune.TuneConfig(
            search_alg=_Dealer(ledger, plan, resources), scheduler=_Referee(ledger, plan.grace), num_samples=-1,
            max_concurrent_trials=resources.parallel, reuse_actors=alone,  # a new process imports for many seconds
        ),
        run_config=tune.RunConfig(name="tune", storage_path=str(storage), verbose=0, checkpoint_config=unsaved),
    ).fit()  # fmt: skip


def falls_behind(trial: Trial, trials: list[Trial], grace: int) -> bool:
    """ASHA's verdict on a trial's last epoch. It is replayed from the ledger, so a restart forgets no rung."""
    asha = ASHAScheduler("epoch", "score", "max", max_t=10**6, grace_period=grace, reduction_factor=KEPT_ONE_IN)
    controller: Any = None
    for each in [*(rival for rival in trials if rival is not trial and rival.status != "failed"), trial]:
        stand_in: Any = SimpleNamespace(trial_id=each.name)
        asha.on_trial_add(controller, stand_in)
        for epoch in range(1, len(each.scores) + 1):
            verdict = asha.on_trial_result(controller, stand_in, {"epoch": epoch, "score": max(each.scores[:epoch])})
    return verdict == asha.STOP


class _Dealer(Searcher):
    def __init__(self, ledger: Ledger, plan: Plan, resources: Resources) -> None:
        super().__init__()
        self._ledger, self._plan, self._resources = ledger, plan, resources

    def suggest(self, trial_id: str) -> Any:
        ledger, plan = self._ledger, self._plan
        if not (trial := plan.waiting.pop(0) if plan.waiting else plan.propose()):
            return self.FINISHED
        ledger.start(trial)
        report.say(f"Trial {trial.name} starts: {' '.join(arguments(trial.settings))}")
        job = Job(ledger.run(trial), plan.ds_config, self._resources, plan.afterwards)
        return {"name": trial.name, "job": job, "began": time.monotonic() - trial.seconds}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Referee(FIFOScheduler):
    def __init__(self, ledger: Ledger, grace: int | None) -> None:
        super().__init__()
        self._ledger, self._grace = ledger, grace

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        ours = self._ours(trial)
        ours.scores = result["scores"]
        if result.get("finished"):
            return self._end(ours, "finished")
        if self._grace and falls_behind(ours, self._ledger.trials, self._grace):
            return self._end(ours, "stopped")
        self._ledger.save()
        report.say(f"Trial {ours.name}, epoch {len(ours.scores)}: dev F1 {100 * ours.scores[-1]:.2f}")
        return self.CONTINUE

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        ours = self._ours(trial)
        folder = self._ledger.runs / ours.name
        account = Path(shutil.copy(trial.error_file, folder)).read_text(errors="replace")
        raised = re.findall(r"^(?:\w+\.)*(\w+(?:Error|Exception|Warning): .*)", account, re.MULTILINE)
        cause = raised[-1] if raised else "Its process died, perhaps for lack of memory."
        ours.error = cause.removeprefix("InputError: ").partition(f" {folder / 'model'} ")[0]  # no model is kept
        self._end(ours, "failed")

    def _ours(self, trial: Any) -> Trial:
        ours = next(each for each in self._ledger.trials if each.name == trial.config["name"])
        ours.seconds = time.monotonic() - trial.config["began"]
        return ours

    def _end(self, trial: Trial, status: Status) -> str:
        trial.status = status
        if trial.scores:
            write_hparams(self._ledger.runs / trial.name / "tensorboard", trial)
        self._ledger.publish()
        outcome = trial.error or f"dev F1 {100 * trial.score:.2f} in {len(trial.scores)} epoch(s)"
        report.say(f"Trial {trial.name} {status} after {trial.seconds:.0f} s: {outcome}", "red" if trial.error else "")
        return self.STOP
