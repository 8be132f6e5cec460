"""What a source's paths stand for: files, the files of a glob, or datasets."""

import re
from pathlib import Path

from slgan_mt.data.sentence import HUB, Paths, Source
from slgan_mt.errors import InputError

WILDCARD = re.compile(r"[*?[]")


def expand(paths: Paths) -> list[Path]:
    """Each file or dataset once, in order. Of a brat document's two files, the annotations stand for both."""
    if paths == ():
        raise InputError("The list of files is empty. Name at least one.")
    found = dict.fromkeys(file for path in (paths if isinstance(paths, tuple) else [paths]) for file in _matches(path))
    return [file for file in found if file.suffix != ".txt" or file.with_suffix(".ann") not in found]


def brat_files(source: Source, path: Path) -> tuple[Path, Path] | None:
    """The annotations and the text, if the path is either half of a brat document."""
    if source.format not in (None, "brat") or not path.name:
        return None
    annotations = path if path.suffix.lower() == ".ann" else path.with_suffix(".ann")
    is_text = path.suffix == ".txt" and source.kind == "ner" and annotations.is_file()
    return (annotations, path.with_suffix(".txt")) if source.format or path == annotations or is_text else None


def _matches(path: Path) -> list[Path]:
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
