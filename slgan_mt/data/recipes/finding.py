"""Find a recipe's files in the user's own copy of a corpus, however deep they lie."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from slgan_mt.data.recipes.catalogue import DataFile, recipes
from slgan_mt.errors import InputError

SPLIT_WORDS = {
    "train": {"train", "training"},
    "dev": {"dev", "devel", "development", "val", "valid", "validation", "testa"},
    "test": {"test", "testing", "testb"},
}
DATA_SUFFIXES = {"", ".bio", ".bioes", ".bmes", ".conll", ".conllu", ".jsonl", ".ner", ".pos", ".seg", ".tsv", ".txt"}


class OwnCopy:
    def __init__(self, roots: Sequence[Path]) -> None:
        self._listing = [(root, path) for root in roots for path in _files_under(root)]

    def find(self, file: DataFile) -> Path | None:
        """The published bytes if they are there, and else the only file that could be meant."""
        name, folder = Path(file.name).name.lower(), recipes()[file.corpus].folder
        candidates = {
            sha256(path): path
            for root, path in self._listing
            if (path.name.lower() == name or (file.split and _split_of(path) == file.split))
            and _belongs(path, root, folder)
        }
        if file.sha256 in candidates:
            return candidates[file.sha256]
        other_files = {entry.get("sha256") for recipe in recipes().values() for entry in recipe.files.values()}
        paths = [path for checksum, path in candidates.items() if checksum not in other_files]
        if len(paths) > 1:
            listed = "".join(f"\n  {path}" for path in paths)
            raise InputError(f"Several files could be {file.place}. Give --from only the right ones:{listed}")
        return paths[0] if paths else None


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files_under(root: Path) -> Iterator[Path]:
    """Without hidden ones, such as the `._train.txt` that macOS adds to an archive."""
    if not root.exists():
        raise InputError(f"--from {root}: there is no such folder or file.")
    if root.is_file():
        yield root
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _split_of(path: Path) -> str | None:
    """`ctb6.train.seg` is of one, and neither `train_dev.txt` nor `train.py` is."""
    words = set(re.split(r"[\W_]", path.name.lower()))
    splits = [split for split, names in SPLIT_WORDS.items() if words & names]
    return splits[0] if len(splits) == 1 and path.suffix.lower() in DATA_SUFFIXES else None


def _belongs(path: Path, root: Path, folder: str) -> bool:
    """A `train.txt` somewhere below `root` may be of any corpus, unless its path says which."""
    said = Path(root.resolve().name, path.relative_to(root)).as_posix()
    return root in (path, path.parent) or bool(re.search(folder, said, re.IGNORECASE))
