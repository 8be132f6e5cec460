"""Find a recipe's files in the user's own copy of a corpus, however deep they lie."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from slgan_mt.corpus.recipes.catalogue import DataFile, recipes
from slgan_mt.data.readers.checksums import sha256
from slgan_mt.errors import InputError

SPLIT_WORDS = {
    "train": {"train", "training"},
    "dev": {"dev", "devel", "development", "val", "valid", "validation", "testa"},
    "test": {"test", "testing", "testb"},
}
DATA_SUFFIXES = (".bio", ".bioes", ".bmes", ".conll", ".conllu", ".jsonl", ".ner", ".pos", ".seg", ".tsv", ".txt")


class OwnCopy:
    def __init__(self, roots: Sequence[Path]) -> None:
        self._by_name: defaultdict[str, list[tuple[Path, str, str]]] = defaultdict(list)
        self._by_split: defaultdict[str, list[tuple[Path, str, str]]] = defaultdict(list)
        for root in roots:
            for folder, name in _files_under(root):
                self._by_name[name.lower()].append((root, folder, name))
                if split := _split_of(name.lower()):
                    self._by_split[split].append((root, folder, name))

    def find(self, file: DataFile) -> Path | None:
        """The published bytes if they are there, and else the only file that could be meant."""
        entries = self._by_name[Path(file.name).name.lower()] + (self._by_split[file.split] if file.split else [])
        candidates = {
            sha256(path): path
            for root, folder, name in entries
            if _belongs(path := Path(folder, name), root, recipes()[file.corpus].folder)
        }
        if file.sha256 in candidates:
            return candidates[file.sha256]
        other_files = {entry.get("sha256") for recipe in recipes().values() for entry in recipe.files.values()}
        paths = [path for checksum, path in candidates.items() if checksum not in other_files]
        if len(paths) > 1:
            listed = "".join(f"\n  {path}" for path in paths)
            raise InputError(f"Several files could be {file.place}. Give --from only the right ones:{listed}")
        return paths[0] if paths else None


def _files_under(root: Path) -> Iterator[tuple[str, str]]:
    """Folders and names, without hidden ones, such as the `._train.txt` that macOS adds to an archive."""
    if not root.exists():
        raise InputError(f"--from {root}: there is no such folder or file.")
    if root.is_file():
        yield str(root.parent), root.name
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from ((folder, name) for name in sorted(names) if not name.startswith("."))


def _split_of(name: str) -> str | None:
    """`ctb6.train.seg` is of one, and neither `train_dev.txt` nor `train.py` is."""
    if "." in name and not name.endswith(DATA_SUFFIXES):
        return None
    words = set(re.split(r"[\W_]", name))
    splits = [split for split, names in SPLIT_WORDS.items() if words & names]
    return splits[0] if len(splits) == 1 else None


def _belongs(path: Path, root: Path, folder: str) -> bool:
    """A `train.txt` somewhere below `root` may be of any corpus, unless its path says which."""
    said = Path(root.resolve().name, path.relative_to(root)).as_posix()
    return root in (path, path.parent) or bool(re.search(folder, said, re.IGNORECASE))
