"""The `slgan` command."""

import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from slgan_mt import __version__, report
from slgan_mt.commands import auditing, cache, checking, distilling, files, recipes, search, serving, tagging, training
from slgan_mt.errors import FULL_INSTALL, InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for commands in (training, tagging, serving, distilling, checking, auditing, files, recipes, search, cache):
    app.add_typer(commands.app)


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Train and use a tagger for word segmentation, parts of speech and named entities."""
    if version:
        print(f"slgan-mt {__version__}")
        raise typer.Exit


def main(arguments: list[str]) -> None:
    try:
        try:
            app(arguments, prog_name="slgan")
        finally:
            with suppress(BrokenPipeError):  # as after `| head`
                sys.stdout.flush()
    except OSError as error:  # such as standard output on a full disk
        report.say(f"Error: {error}", "red")
        sys.exit(2)
    except ModuleNotFoundError as error:
        report.say(f"Error: This needs {error.name}, which is not installed. {FULL_INSTALL}", "red")
        sys.exit(2)
    except InputError as error:
        from slgan_mt.training.distributed.supervision import yield_to_first_rank

        yield_to_first_rank(error)
        report.say(" ".join([f"Error: {error}", *getattr(error, "__notes__", ())]), "red")
        sys.exit(2)


def console(*subcommand: str) -> None:
    """`main` as a process. With every file closed, Python would still spend seconds taking torch apart."""
    status = 0
    try:
        main([*subcommand, *sys.argv[1:]])
    except SystemExit as stop:
        if not isinstance(stop.code, int):
            raise
        status = stop.code
    if not status and (distributed := sys.modules.get("torch.distributed")) and distributed.is_initialized():
        distributed.destroy_process_group()
    sys.stderr.flush()
    os._exit(status)
