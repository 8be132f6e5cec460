"""Word segmentation, named entities and parts of speech with SLGAN."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slgan_mt.tagging.tagger import Tagger

__all__ = ["Tagger"]


def __getattr__(name: str) -> Any:
    """Import the libraries only for those who ask for the tagger."""
    if name != "Tagger":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from slgan_mt.tagging.tagger import Tagger

    return Tagger
