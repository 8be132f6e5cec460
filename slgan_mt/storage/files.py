"""Files that appear whole or not at all, their checksums, and locks."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from hashlib import file_digest
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout
from xxhash import xxh3_128

from slgan_mt.data.readers.lines import BINARY, COMPRESSIONS, plain_suffix
from slgan_mt.errors import InputError


@contextmanager
def drafted(path: Path, draft: Path | None = None, *, durable: bool = True) -> Iterator[Path]:
    """Where to write a file or folder, which takes the place of `path` only if the block succeeds."""
    draft = draft or path.with_name(f".{os.getpid()}.{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        if durable:
            flush(*draft.glob("*"), draft)
        draft.replace(path)
        if durable:
            flush(path.parent)
    finally:
        remove(draft)


@contextmanager
def replacing(path: Path) -> Iterator[IO[str]]:
    """A drafted text file, compressed as its suffix says."""
    if plain_suffix(path) in BINARY:
        raise InputError(f"{path}: cannot be written as {plain_suffix(path)}, only as text; choose another suffix")
    opener = COMPRESSIONS.get(path.suffix.lower(), open)
    try:
        in_place = path.exists() and not path.is_file()  # such as /dev/null
        destination = nullcontext(path) if in_place else drafted(path.resolve())
        with destination as draft, opener(draft, "wt", encoding="utf-8", newline="") as file:
            if path.is_file():
                shutil.copymode(path, draft)
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}); check the path") from error


@contextmanager
def lock(path: Path, refusal: str | None = None) -> Iterator[None]:
    """Waits for another holder, or with a `refusal` raises that. The system releases the lock if its holder dies."""
    held = FileLock(path, blocking=refusal is None, thread_local=False)
    try:
        proxy = held.acquire()
    except Timeout:
        raise InputError(refusal) from None
    with proxy:
        yield


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, xxh3_128).hexdigest()


def lfs_pointer(folder: Path) -> str:
    """What to do if a file of the folder was cloned without its contents; else nothing."""
    for path in sorted(folder.glob("*")):
        if path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(b"version https://git-lfs"):
            return f"{path.name} is a Git LFS pointer, and not the file itself. Run `git lfs pull` in its folder."
    return ""


def flush(*paths: Path) -> None:
    """Have files or folders outlast a loss of power."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
