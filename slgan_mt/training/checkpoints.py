"""The checkpoints of a run, as folders that appear whole or not at all. docs/reference/resuming.md has the format."""

import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from slgan_mt import report
from slgan_mt.errors import InputError
from slgan_mt.storage.files import drafted, file_checksum

FORMAT_VERSION = 2


class Checkpoint(NamedTuple):
    path: Path
    contents: dict[str, Any]


class Checkpoints:
    def __init__(self, path: Path) -> None:
        self.path, self.draft = path, path / "partial"

    def newest_first(self) -> list[Path]:
        return sorted((path for path in self.path.glob("step-*") if path.name[5:].isdecimal()), key=_step, reverse=True)

    def last_intact(self) -> Checkpoint | None:
        faults: list[str] = []
        for path in self.newest_first():
            try:
                checkpoint = _verified(path)
            except InputError:
                raise
            except (KeyError, OSError, TypeError, ValueError) as error:
                faults.append(f"The checkpoint {path} is damaged: {error}.")
            else:
                report.warn(f"{fault} Going on from {path.name} instead." for fault in faults)
                return checkpoint
        if faults:
            raise InputError(f"{faults[0]} No other is whole. Restore one, or set overwrite=true to start afresh.")
        return None

    def discard_draft(self) -> None:
        shutil.rmtree(self.draft, ignore_errors=True)

    def commit(self, step: int, contents: dict[str, Any], keep: int) -> None:
        """Make the draft a checkpoint, and only then remove old ones."""
        with drafted(self.path / f"step-{step}", self.draft) as draft:
            (draft / "progress.json").write_text(json.dumps({"format_version": FORMAT_VERSION} | contents))
            checksums = {path.name: file_checksum(path) for path in draft.iterdir()}
            (draft / "checksums.json").write_text(json.dumps(checksums))
            for path in self.newest_first():
                if _step(path) >= step:  # found damaged
                    self._remove(path)
        self.prune(self.path / f"step-{step}", keep)

    def prune(self, whole: Path, keep: int) -> None:
        """Of the checkpoints up to one that is known to be `whole`, keep the newest."""
        for path in [each for each in self.newest_first() if _step(each) <= _step(whole)][keep:]:
            self._remove(path)

    def _remove(self, path: Path) -> None:
        """Out of sight first, or a kill would leave half a checkpoint."""
        shutil.rmtree(self.path / "removed", ignore_errors=True)
        shutil.rmtree(path.rename(self.path / "removed"))


def _verified(path: Path) -> Checkpoint:
    contents = json.loads((path / "progress.json").read_bytes())
    version = contents.pop("format_version")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this slgan-mt reads up to {FORMAT_VERSION}. Upgrade it.")
    if version == 1:  # which is pickled, and so could run any code
        raise InputError(
            f"{path} has format 1. Go on with the run once under slgan-mt 0.3.0, and stop it with Ctrl-C; the "
            "checkpoint that it then saves opens here."
        )
    for name, checksum in json.loads((path / "checksums.json").read_bytes()).items():
        if file_checksum(path / name) != checksum:
            raise ValueError(f"{name} has changed since it was written")
    return Checkpoint(path, contents)


def _step(path: Path) -> int:
    return int(path.name.removeprefix("step-"))
