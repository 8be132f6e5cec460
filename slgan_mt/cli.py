"""The `slgan` command."""

import os
import sys

import typer

from slgan_mt import report
from slgan_mt.commands import checking, files, recipes, search, tagging, training
from slgan_mt.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for commands in (training, tagging, checking, files, recipes, search):
    app.add_typer(commands.app)


def main(arguments: list[str]) -> None:
    try:
        app(arguments, prog_name="slgan")
    except InputError as error:
        # Ranks fail alike, and the launcher ends them all at the first exit, so each says why.
        report.say(f"Error: {error}", "red")
        sys.exit(2)


def console(*subcommand: str) -> None:
    """`main` as a process. Python would spend seconds taking torch apart after a success, with every file closed."""
    try:
        main([*subcommand, *sys.argv[1:]])
    except SystemExit as stop:
        if stop.code:
            raise
    if (distributed := sys.modules.get("torch.distributed")) and distributed.is_initialized():
        distributed.destroy_process_group()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
