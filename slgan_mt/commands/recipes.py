"""`slgan prepare`."""

from typer import Typer

app = Typer()
