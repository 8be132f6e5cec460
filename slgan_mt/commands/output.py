"""Where a subcommand's results go."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from slgan_mt.errors import InputError


def check_output(output: Path | None, *inputs: Path | None) -> None:
    if output and output.is_file() and any(each and each.exists() and output.samefile(each) for each in inputs):
        raise InputError(f"{output} is also an input, and would be lost. Choose another output.")


def write(pieces: Iterable[str], output: Path | None) -> None:
    from slgan_mt.storage.files import replacing

    with replacing(output) if output else nullcontext(sys.stdout) as file:
        # A lone surrogate becomes its escape, which is how JSON writes one.
        file.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=not output)  # type: ignore[union-attr]
        file.writelines(pieces)
