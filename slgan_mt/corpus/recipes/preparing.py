"""Carry out a recipe: gather its files, check them, and only then write them and the run's file."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from omegaconf import OmegaConf

from slgan_mt import report
from slgan_mt.config import TaskConfig
from slgan_mt.corpus.recipes.catalogue import DataFile, Recipe, Settings, recipes
from slgan_mt.corpus.recipes.finding import OwnCopy
from slgan_mt.data.readers.checksums import sha256
from slgan_mt.errors import InputError
from slgan_mt.storage.files import drafted


def prepare(
    recipe: Recipe,
    corpora: Path,
    copies: Sequence[Path] = (),
    *,
    paper: bool = False,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Path:
    """The run's file. Data comes from `copies`, else from `corpora`, else (only without `copies`) from its URL."""
    config = corpora / recipe.name / f"{recipe.name}{'-paper' * paper}.yaml"
    try:
        settings, found = _locate(recipe, recipe.settings(paper), corpora, copies)
        files = recipe.files_of(settings)
        credits = _credits(files.values())
        report.say("\n".join(credits))
        contents: dict[Path, bytes] = {}
        for file, path in found.items():
            keys = [key for key in files if files[key] == file]
            data, codec = path.read_bytes() if path else _download(file), file.encoding
            if path and sha256(path) != file.sha256:
                codec = encoding if encoding and file.corpus == recipe.name else codec
                _vet(recipe, file, path, keys, codec)
            elif path:
                report.say(f"{file.place}: {path}, as published")
            contents[corpora / file.place] = data
            if (utf8 := data.decode(codec).encode()) != data:  # a task reads all its files in one encoding
                contents[corpora / f"{file.place}.utf8"] = utf8
                settings |= {key: f"{settings[key]}.utf8" for key in keys}
        _write_data(contents, overwrite)
        _write_config(config, settings, credits, overwrite)
    except OSError as error:
        raise InputError(f"Cannot prepare {recipe.name}: {error}") from None
    return config


def _locate(
    recipe: Recipe, settings: Settings, corpora: Path, copies: Sequence[Path]
) -> tuple[Settings, dict[DataFile, Path | None]]:
    """The settings without the optional parts that lack a file, and where each file lies: None if it is to download."""
    files, own = recipe.files_of(settings), OwnCopy(copies)
    placed = {file: corpora / file.place for file in files.values() if (corpora / file.place).is_file()}
    found = {file: own.find(file) for file in dict.fromkeys(files.values())}
    if not copies or any(found.values()):  # a copy that has none of them is a mistake
        found = {file: path or placed.get(file) for file, path in found.items()}
    missing = {key: file for key, file in files.items() if not found[file] and (copies or not file.url)}
    if needed := [file for key, file in missing.items() if not recipe.optional_part(key)]:
        raise InputError(_wanted(recipe, needed, copies))
    left_out = dict.fromkeys(map(recipe.optional_part, missing))
    for part in left_out:
        names = ", ".join(file.name for key, file in missing.items() if recipe.optional_part(key) == part)
        report.say(f"Leaving out {part}. To add it, give --from a copy of {names}.")
    settings = {key: value for key, value in settings.items() if recipe.optional_part(key) not in left_out}
    return settings, {file: found[file] for file in recipe.files_of(settings).values()}


def _wanted(recipe: Recipe, files: Sequence[DataFile], copies: Sequence[Path]) -> str:
    why = f"were not found in {' or '.join(map(str, copies))}" if copies else "it does not download"
    lines = [f"{recipe.name} needs files that {why}."]
    for corpus in _corpora(files):
        lines.append(f"From {corpus.source} (licence: {corpus.licence}):")
        for file in dict.fromkeys(file for file in files if file.corpus == corpus.name):
            lines.append(f"  {Path(file.name).name}" + f", or another name with `{file.split}`" * bool(file.split))
        lines.append(corpus.note)
    download = ", or leave it out to download them" * all(file.url for file in files)
    return "\n".join(filter(None, [*lines, f"Give --from the very folder that holds them, unpacked{download}."]))


def _corpora(files: Iterable[DataFile]) -> list[Recipe]:
    return [recipes()[name] for name in dict.fromkeys(file.corpus for file in files)]


def _credits(files: Iterable[DataFile]) -> list[str]:
    return [f"{each.title}. Licence: {each.licence}. Credit: {each.credit}." for each in _corpora(files)]


def _download(file: DataFile) -> bytes:
    import pooch

    report.say(f"{file.place}: downloading {file.url}")
    pooch.get_logger().setLevel(logging.WARNING)
    with TemporaryDirectory() as folder:
        try:
            return Path(pooch.retrieve(file.url, f"sha256:{file.sha256}", Path(file.name).name, folder)).read_bytes()
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot download {file.url}: {error}\nTry again, or give --from a copy.") from None


def _vet(recipe: Recipe, file: DataFile, path: Path, keys: Sequence[str], encoding: str) -> None:
    """Read a file that no checksum vouches for, as each of its tasks will."""
    from slgan_mt.corpus.tasks import read_labelled

    for task in dict.fromkeys(key.split(".")[1] for key in keys):
        reading = replace(TaskConfig(**recipe.run["tasks"][task]), encoding=encoding)
        sentences = read_labelled(reading.source(str(path), recipe.run["unit"])).sentences
        report.say(f"{file.place}: {path}, {len(sentences)} sentences for {task}")
    if file.sha256:
        report.warn([f"{path} is not the published file byte for byte, so scores may not compare with others'."])


def _write_data(contents: dict[Path, bytes], overwrite: bool) -> None:
    changed = {path: data for path, data in contents.items() if not path.exists() or path.read_bytes() != data}
    if not overwrite and (taken := [path for path in changed if path.exists()]):
        raise InputError(f"{taken[0]} holds other data. Add --overwrite to replace it, or choose another --corpora.")
    for path, data in changed.items():
        _write(path, data)


def _write_config(path: Path, settings: Settings, credits: Sequence[str], overwrite: bool) -> None:
    if path.exists() and not overwrite and (old := path.read_bytes()) != _stamped(old.partition(b"\n")[2]):
        report.warn([f"{path} has been edited, and is kept as it is. Add --overwrite to replace it."])
        return
    run = OmegaConf.create()
    for key, value in settings.items():
        OmegaConf.update(run, key, value)
    _write(path, _stamped(("".join(f"# {line}\n" for line in credits) + OmegaConf.to_yaml(run)).encode()))


def _stamped(body: bytes) -> bytes:
    """The first line tells whether the rest is still as it was written."""
    stamp = hashlib.sha256(body).hexdigest()[:8]
    return f"# Written by `slgan prepare` ({stamp}), which keeps this file once you edit it.\n".encode() + body


def _write(path: Path, data: bytes) -> None:
    with drafted(path) as draft:
        draft.write_bytes(data)
