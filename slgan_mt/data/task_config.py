"""A task's settings: its files, and how they are read."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from omegaconf import MISSING

from slgan_mt.data.sentence import HUB, Format, Kind, Scheme, Source, Unit


@dataclass
class TaskConfig:
    kind: Kind = MISSING
    train: str = MISSING
    dev: str | None = None
    test: str | dict[str, str] | None = None
    format: Format | None = None
    column: int | str | None = field(default=None, metadata={"range": (1, math.inf)})
    scheme: Scheme | None = None
    encoding: str = "utf-8"
    join: str | None = None
    weight: float = field(default=1.0, metadata={"range": (0, math.inf)})

    def source(self, path: str, unit: Unit) -> Source:
        return Source(Path(path), self.kind, unit, self.format, self.column, self.encoding, self.join, self.scheme)

    def tests(self, name: str) -> dict[str, str]:
        """The test files by the names that their scores go under."""
        if isinstance(self.test, dict):
            return {name if key == "test" else f"{name}/{key}": path for key, path in self.test.items()}
        return {name: self.test} if self.test else {}


def anchor(data: str, folder: Path) -> str:
    """A `train`, `dev` or `test` setting, made to mean the same from any working directory."""
    return data if data.startswith(HUB) else str((folder / Path(data).expanduser()).resolve())
