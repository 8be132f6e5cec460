"""`slgan sweep` and `slgan compare`."""

from typer import Typer

app = Typer()
