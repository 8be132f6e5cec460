"""`slgan cache`."""

from typing import Annotated

from typer import Option, Typer

app = Typer()


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete all of it.")] = False) -> None:
    """Show where the prepared data of past runs is kept, with its text, and how much there is."""
    from slgan_mt.corpus.cache import cache_folder, trim

    size = trim(0) if clear else trim()
    print(f"{cache_folder()}: {size / 1e6:.0f} MB")
