"""`slgan prepare`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

app = Typer()


@app.command()
def prepare(
    name: Annotated[str | None, Argument(help="The corpus. They are listed if left out.")] = None,
    copies: Annotated[
        list[Path] | None,
        Option("--from", help="A folder or file of your own copy, instead of a download. Repeatable."),
    ] = None,
    corpora: Annotated[Path, Option(help="Where each corpus gets its folder.")] = Path("corpora"),
    paper: Annotated[bool, Option("--paper", help="Write a run with the paper's settings.")] = False,
    encoding: Annotated[str | None, Option(help="Of your copy, if not the published one's.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an edited run's file, and other data.")] = False,
) -> None:
    """Get a public corpus ready, with a run that trains on it."""
    from slgan_mt.corpus.recipes import catalogue, preparing

    if name is None:
        for each in catalogue.recipes().values():
            tasks = " ".join(each.run["tasks"])
            print(f"{each.name:17}{tasks:12}{'download' if each.downloads else '--from':10}{each.title}")
        return
    recipe = catalogue.recipe_called(name)
    config = preparing.prepare(recipe, corpora, copies or (), paper=paper, encoding=encoding, overwrite=overwrite)
    print(f"slgan train --config {shlex.quote(str(config))}")
