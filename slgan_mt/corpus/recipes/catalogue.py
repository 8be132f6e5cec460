"""The recipes in data_prep/recipes: the files of each corpus, and the run that trains on them."""

import posixpath
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from typing import Any

import yaml
from omegaconf import OmegaConf

from slgan_mt.config import PACKAGE, flat_settings
from slgan_mt.errors import InputError

DATA_PREP = next(root / "data_prep" for root in (PACKAGE, PACKAGE.parent) if (root / "data_prep").is_dir())
PAPER_EPOCHS_WITHOUT_ENTITIES = 10

Settings = dict[str, Any]  # by dotted name


@dataclass(frozen=True)
class DataFile:
    corpus: str
    name: str  # as published
    sha256: str | None = None
    url: str | None = None  # only under an open licence, and only with a checksum
    encoding: str = "utf-8"
    split: str | None = None  # where copies go by many names: any file that is named after this split will do

    @property
    def place(self) -> str:
        return f"{self.corpus}/{self.name}"


@dataclass
class Recipe:
    name: str
    title: str
    run: dict[str, Any]  # a run's file, as it would lie in corpora/NAME; ../OTHER/FILE is a file of another recipe
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    licence: str = ""
    credit: str = ""
    source: str = ""
    note: str = ""  # for a user who lacks a file
    folder: str = ""  # where names are commonplace: a pattern that the path of a file in a subfolder must hold
    optional: list[str] = field(default_factory=list)  # tasks and test sets that are left out if a file is missing
    paper_task: str | None = None  # of several, the one that the paper trains

    def settings(self, paper: bool = False) -> Settings:
        if not paper:
            return dict(flat_settings(self.run))
        tasks = {name: task for name, task in self.run["tasks"].items() if self.paper_task in (None, name)}
        papers: Any = OmegaConf.to_container(OmegaConf.load(DATA_PREP / "paper.yaml"))
        if all(task["kind"] != "ner" for task in tasks.values()):
            papers["train"]["epochs"] = PAPER_EPOCHS_WITHOUT_ENTITIES
        return dict(flat_settings(papers | self.run | {"tasks": tasks}))

    def files_of(self, settings: Settings) -> dict[str, DataFile]:
        """The file that each `train`, `dev` and `test` setting names."""
        return {
            key: data_file(posixpath.normpath(f"{self.name}/{path}"))
            for key, path in settings.items()
            if re.fullmatch(r"tasks\.\w+\.(train|dev|test(\.\w+)?)", key)
        }

    def optional_part(self, key: str) -> str | None:
        return next((part for part in self.optional if f"{key}.".startswith(f"tasks.{part}.")), None)

    @property
    def downloads(self) -> bool:
        """Whether it needs no copy of the user's."""
        return all(file.url or self.optional_part(key) for key, file in self.files_of(self.settings()).items())


@cache
def recipes() -> dict[str, Recipe]:
    paths = sorted((DATA_PREP / "recipes").glob("*.yaml"))
    return {path.stem: Recipe(path.stem, **yaml.safe_load(path.read_bytes())) for path in paths}


def recipe_called(name: str) -> Recipe:
    if (name := name.lower()) in recipes():
        return recipes()[name]
    mentioning = [each.name for each in recipes().values() if name in f"{each.name} {each.title}".lower()]
    nearest = mentioning or get_close_matches(name, recipes(), n=1, cutoff=0)
    raise InputError(f"There is no recipe {name!r}. Try {' or '.join(nearest)}; `slgan prepare` lists them all.")


def data_file(place: str) -> DataFile:
    corpus, name = place.split("/", 1)
    return DataFile(corpus, name, **recipes()[corpus].files[name])
