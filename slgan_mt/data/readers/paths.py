"""What a source's path stands for: a file, the files of a glob, or a dataset."""

import re
from pathlib import Path

from slgan_mt.data.sentence import HUB
from slgan_mt.errors import InputError

WILDCARD = re.compile(r"[*?[]")


def expand(path: Path) -> list[Path]:
    """A name that exists is never a pattern, and nor are the folders above one."""
    try:
        if is_dataset(path) or path.exists() or not WILDCARD.search(str(path)):
            return [path]
        folder = next(parent for parent in path.parents if parent.exists())
        found = sorted(filter(Path.is_file, folder.glob(str(path.relative_to(folder)))))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error}); check the path") from error
    if not (found := [file for file in found if path.name[0] == "." or file.name[0] != "."]):  # as a shell does
        raise InputError(f"{path}: no file matches; check the path")
    return found


def folder_and_split(path: Path) -> tuple[Path, str | None]:
    name, _, split = path.name.rpartition(":")
    return (path.with_name(name), split) if name.strip(".") and not path.exists() else (path, None)


def is_dataset(path: Path) -> bool:
    if str(path).startswith(HUB) or (path.suffix == ".parquet" and path.exists()):
        return True
    return folder_and_split(path)[0].is_dir()
