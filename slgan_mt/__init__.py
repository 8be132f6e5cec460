"""Word segmentation, named entities and parts of speech with SLGAN."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slgan_mt.tagging.tagger import Tagger
    from slgan_mt.training.fitting import fit

__version__ = "0.3.0"
__all__ = ["Tagger", "fit"]
_MODULES = {"Tagger": "slgan_mt.tagging.tagger", "fit": "slgan_mt.training.fitting"}


def __getattr__(name: str) -> Any:
    """Import the libraries only for those who ask for them."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
