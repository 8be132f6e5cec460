"""`slgan train`."""

from typing import Annotated

from typer import Option, Typer

from slgan_mt.commands.options import DeepSpeedFile, RunFile, Settings
from slgan_mt.config import load_config, load_ds_config

app = Typer()


@app.command()
def train(
    settings: Settings = None,
    config: RunFile = None,
    ds_config: DeepSpeedFile = None,
    local_rank: Annotated[int, Option("--local_rank", hidden=True)] = 0,  # the deepspeed launcher passes it
) -> None:
    """Train a tagger."""
    from slgan_mt.training.folder import saved_settings
    from slgan_mt.training.run import train

    train(load_config(config, settings or (), saved_settings), load_ds_config(ds_config))
