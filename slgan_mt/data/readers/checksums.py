"""What a source holds, as a hash."""

import hashlib
from pathlib import Path

from slgan_mt.data.readers.paths import brat_files, expand, is_dataset
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError


def checksum(source: Source) -> str:
    """The SHA-256 of a file's bytes. For several files, or the tables of a dataset, that of their checksums."""
    try:
        digests = [sha256(file) for path in expand(source.path) for file in _stored(path, source)]
    except OSError as error:
        raise InputError(
            f"{error.filename or source.name}: cannot be read ({error.strerror}); check the path"
        ) from error
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def _stored(path: Path, source: Source) -> list[Path]:
    if not is_dataset(path):
        return list(brat_files(source, path) or [path])
    from slgan_mt.data.readers.dataset import tables  # importing `datasets` takes a second

    return tables(path)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
