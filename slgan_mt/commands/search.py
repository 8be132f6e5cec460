"""`slgan sweep` and `slgan compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from slgan_mt.commands.options import DeepSpeedFile, RunFile, Settings
from slgan_mt.config import RunConfig, load_config, load_ds_config, shipped
from slgan_mt.errors import require
from slgan_mt.search.cluster import Resources

app = Typer()

Address = Annotated[str | None, Option(help="A Ray cluster's HOST:PORT, or auto. This machine if left out.")]
Ranks = Annotated[int, Option(min=1, help="Ranks in a trial.")]
Gpus = Annotated[float | None, Option(min=0, max=1, help="A rank's share of a GPU. A whole one, where there are any.")]
Cpus = Annotated[int | None, Option(min=1, help="A rank's cores. An even share if left out.")]
Parallel = Annotated[int | None, Option(min=1, help="Trials at once, at most. One for each GPU, or for each machine.")]


@app.command()
def sweep(
    settings: Settings = None,
    config: RunFile = None,
    space: Annotated[Path, Option(help="The settings to search, and their values.")] = Path("tune/slgan.yaml"),
    trials: Annotated[int | None, Option(min=1, help="In all, with those of earlier calls. 30, or the grid.")] = None,
    search: Annotated[Literal["tpe", "random", "grid"], Option(help="tpe is Optuna's search.")] = "tpe",
    grace: Annotated[int | None, Option(min=1, help="Epochs before ASHA may stop a trial. A fifth of them.")] = None,
    retry: Annotated[bool, Option("--retry", help="Run the failed trials again.")] = False,
    ds_config: DeepSpeedFile = None,
    ranks: Ranks = 1,
    gpus: Gpus = None,
    cpus: Cpus = None,
    parallel: Parallel = None,
    address: Address = None,
) -> None:
    """Search for the settings that score best on dev. The same command goes on after an interruption."""
    require("ray", "slgan sweep")
    base, deepspeed = _base(config, settings, "sweep"), load_ds_config(ds_config)
    resources = Resources(address, ranks, gpus, cpus, parallel)
    from slgan_mt.search.sweep import sweep

    sweep(base, deepspeed, resources, shipped(space, "tune"), search, trials, grace, retry)


@app.command()
def compare(
    settings: Settings = None,
    config: RunFile = None,
    variant: Annotated[
        list[str] | None,
        Option(metavar="'NAME: KEY=VALUE...'", help="Once for each. BERT-CRF and both fusions if left out."),
    ] = None,
    seeds: Annotated[int, Option(min=2, max=1000, help="Runs of each variant.")] = 5,
    split: Annotated[Literal["test", "dev"], Option(help="A task without a test set is scored on dev.")] = "test",
    to: Literal["markdown", "csv", "latex"] = "markdown",
    ds_config: DeepSpeedFile = None,
    ranks: Ranks = 1,
    gpus: Gpus = None,
    cpus: Cpus = None,
    parallel: Parallel = None,
    address: Address = None,
) -> None:
    """Train variants of a run over several seeds, and print how each differs from the first."""
    require("ray", "slgan compare")
    base, deepspeed = _base(config, settings, "compare"), load_ds_config(ds_config)
    resources = Resources(address, ranks, gpus, cpus, parallel)
    from slgan_mt.search.compare import compare

    compare(base, deepspeed, resources, variant or (), seeds, split, to)


def _base(config: Path | None, settings: list[str] | None, command: Literal["sweep", "compare"]) -> RunConfig:
    """The output that a run's file names is for `slgan train`, so the trials go beside it."""
    from slgan_mt.search.trial_store import TrialStore

    def placed(run: RunConfig) -> RunConfig:
        named = any(setting.startswith("output=") for setting in settings or ())
        return run if named else replace(run, output=f"{run.output}-{command}")

    return placed(load_config(config, settings or (), lambda run: TrialStore(placed(run), command).saved_settings()))
