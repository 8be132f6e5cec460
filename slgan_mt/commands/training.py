"""`slgan train`."""

from typing import Annotated

from typer import Option, Typer

from slgan_mt.commands.options import DeepSpeedFile, RunFile, Settings

app = Typer()


@app.command()
def train(
    settings: Settings = None,
    config: RunFile = None,
    ds_config: DeepSpeedFile = None,
    local_rank: Annotated[int, Option("--local_rank", hidden=True)] = 0,  # the deepspeed launcher passes it
) -> None:
    """Train a tagger."""
    from slgan_mt.training.fitting import Interrupted, fit

    try:
        fit(config, *settings or (), ds_config=ds_config, restore_process=False)
    except Interrupted as stop:
        raise SystemExit(128 + stop.signal) from None
