"""The exceptions that users are meant to see."""

import sys
from importlib.util import find_spec

FULL_INSTALL = "Install the whole of slgan-mt with its dependencies, on Python 3.14."
# By module: the libraries that pyproject.toml leaves out on Python 3.15.
_LEFT_OUT = {"onnxruntime": "ONNX Runtime", "ray": "Ray"}


class InputError(ValueError):
    """A file or setting cannot be used. The message names the cause, and is shown without a traceback."""


class OtherRunError(InputError):
    """A folder holds a run with other settings or data."""


class RankLostError(InputError):
    """Another rank of the run has failed."""


def require(module: str, purpose: str) -> None:
    """Refuse `purpose` if its library is missing. Nothing is imported, since Ray reads its settings as it is."""
    if find_spec(module) is None:
        remedy = (
            "pip leaves it out from Python 3.15 on, for want of a build. Install slgan-mt on Python 3.14."
            if sys.version_info >= (3, 15)
            else FULL_INSTALL
        )
        raise InputError(f"{purpose} needs {_LEFT_OUT[module]}, which is not installed. {remedy}")
