"""Models on the Hugging Face hub. huggingface_hub is imported only once a name is known to be no folder's."""

import re
from collections.abc import Sequence
from pathlib import Path

from slgan_mt.errors import InputError

PREFIX = "hf:"
_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\S+))?", re.ASCII)


def is_named(model: str | Path) -> bool:
    return str(model).startswith(PREFIX)


def locate(model: str | Path, files: Sequence[str]) -> Path:
    """The folder of `model`. Only a name with the prefix is asked of the hub, so a mistyped path is sent nowhere."""
    folder, name = Path(model).expanduser(), _parse(model)
    if not is_named(model):
        if folder.is_dir():
            return folder
        advice = f" For a model on the hub, write {PREFIX}{model}." * bool(name)
        raise InputError(f"Cannot load the model {model}: there is no such folder.{advice}")
    if not name:
        raise InputError(f"Cannot load the model {model}: write {PREFIX}OWNER/NAME.")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name["repository"], revision=name["revision"], allow_patterns=list(files)))
    except Exception as error:  # its HTTP client's errors have no common base with its own
        raise InputError(f"Cannot load the model {model}: the hub did not give it ({_brief(error)}).") from None


def upload(folder: Path, model: str | Path, private: bool) -> None:
    """Commit the folder's files to the repository `model`, which is made if need be."""
    name = _parse(model)
    if not name or name["revision"]:
        raise InputError(f"Cannot upload to {model}: write {PREFIX}OWNER/NAME.")
    from huggingface_hub import HfApi

    api, repository = HfApi(), name["repository"]
    try:
        api.create_repo(repository, private=private, exist_ok=True)
        if private and not api.model_info(repository).private:
            raise InputError("it is public. Pass private=False to publish the model there.")
        api.upload_folder(repo_id=repository, folder_path=folder, commit_message="Upload an slgan-mt model")
    except Exception as error:
        raise InputError(f"Cannot upload to {model}: {_brief(error)}") from None


def _parse(model: str | Path) -> re.Match[str] | None:
    return _NAME.fullmatch(str(model).removeprefix(PREFIX).removeprefix("//"))


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())
