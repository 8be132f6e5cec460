"""A trained generator, ready for text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import accumulate, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, get_args, overload

import torch
from torch import Tensor

from slgan_mt import report
from slgan_mt.data.sentence import Kind, Sentence
from slgan_mt.decoding.dictionary import Entries
from slgan_mt.errors import InputError
from slgan_mt.model.hardware import choose_dtype, gpu_fault, runs_kernels
from slgan_mt.model.verification import first_fault, generator_checks, leave_kernels
from slgan_mt.storage import hub
from slgan_mt.storage.model_folder import load_model, save_model
from slgan_mt.storage.spec import ModelSpec
from slgan_mt.tagging.decoder import Decoder, Result
from slgan_mt.tagging.network import Network

Text = str | Sequence[str] | Sentence  # raw, or its words, or both as a reader gives them
_FIRST_CHUNK = 64  # characters of a stream; each chunk doubles, so that the first results come at once


class Tagger:
    """Gives a text's words and entities, with offsets and probabilities. Any number of threads may call it."""

    def __init__(
        self, spec: ModelSpec, weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.spec, self.weights, self.device = spec, weights, device
        self.network = Network(spec, weights, device, dtype)
        self._decoder = Decoder(spec, self.network, self._choose(()), ())

    @classmethod
    def from_pretrained(cls, folder: str | Path, device: str | None = None, precision: str = "auto") -> Self:
        """From a model's folder, its run's, or a hub name. An exported model runs on the CPU, as it was exported."""
        spec, weights = load_model(folder)
        graph = spec.graph
        if graph and (device not in (None, "cpu") or precision not in ("auto", graph.precision)):
            raise InputError(f"{folder} is an export, which runs on the CPU in {graph.precision}.")
        if precision not in ("auto", "fp32", "bf16", "fp16") and not graph:
            raise InputError(f"The precision is auto, fp32, bf16 or fp16, not {precision}. `slgan export` makes int8.")
        place = _device(device or ("cpu" if graph else _default_device()))
        dtype = torch.float32 if graph else choose_dtype(precision, place)
        tagger = cls(spec, weights, place, dtype)
        if runs_kernels(place):
            with torch.no_grad():  # tagging needs no backward kernel, so none is compiled
                fault = first_fault(generator_checks(tagger.network.generator, place, dtype))
            if fault:
                leave_kernels(place, fault)
        return tagger

    def save_pretrained(self, folder: str | Path, private: bool = True) -> None:
        """To a folder. Only a name written hf:OWNER/NAME is uploaded to the hub."""
        if not hub.is_named(folder):
            save_model(Path(folder).expanduser(), self.spec, self.weights)
            return
        with TemporaryDirectory() as scratch:
            save_model(Path(scratch), self.spec, self.weights)
            hub.upload(Path(scratch), folder, private)

    @property
    def tasks(self) -> Mapping[Kind, str]:
        """The task in use for each kind that the model has."""
        return self._decoder.tasks

    def using(self, tasks: str | Iterable[str] = (), dictionary: Entries = ()) -> Self:
        """A tagger on the same weights, with these tasks in place of the first of their kinds, and this dictionary."""
        other, names = copy(self), [tasks] if isinstance(tasks, str) else tasks
        other._decoder = Decoder(self.spec, self.network, self._choose(names), dictionary)
        return other

    @overload
    def __call__(self, texts: str) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[Text]) -> list[Result]: ...
    def __call__(self, texts: str | Iterable[Text]) -> Result | list[Result]:
        """Of one text or of many. Among many, a list of strings is a text's given words."""
        return self([texts])[0] if isinstance(texts, str) else list(self._stream(texts, self._decoder.budget))

    def stream(self, texts: Iterable[Text]) -> Iterator[Result]:
        """The results in order, holding only a chunk of the texts at a time."""
        return self._stream([texts] if isinstance(texts, str) else texts, _FIRST_CHUNK)

    def _stream(self, texts: Iterable[Text], limit: int) -> Iterator[Result]:
        for raw, alike in groupby(texts, lambda text: isinstance(text, str)):
            chunk: list[Sentence] = []
            size = 0
            for sentence in map(self._sentence, alike):
                if chunk and size + len(sentence.text) > limit:
                    yield from self._decoder(chunk, given=not raw)
                    chunk, size, limit = [], 0, min(2 * limit, self._decoder.budget)
                chunk.append(sentence)
                size += len(sentence.text) + 2  # for the control tokens
            yield from self._decoder(chunk, given=not raw)

    def _sentence(self, text: Any) -> Sentence:
        if isinstance(text, str):
            return Sentence(text, (), None)
        if isinstance(text, Sentence):
            return text
        if not isinstance(text, list | tuple) or not all(isinstance(w, str) and w and w == w.strip() for w in text):
            raise InputError(f"A text is a string, or a list of words with no whitespace around them: {text!r:.80}")
        joins = [self.spec.reading[task].get("join") for task in self.tasks.values()]
        join = next((each for each in joins if each is not None), " " * (self.spec.unit == "word"))
        starts = accumulate((len(word) + len(join) for word in text), initial=0)
        tokens = tuple((start, start + len(word)) for word, start in zip(text, starts, strict=False))
        return Sentence(join.join(text), tokens, None)

    def _choose(self, names: Iterable[str]) -> dict[Kind, str]:
        named: dict[Kind, str] = {}
        for name in names:
            if (other := named.setdefault(kind := self.spec.tags(name).kind, name)) != name:
                raise InputError(f"The tasks {other} and {name} are both of the kind {kind}. Choose one.")
        chosen = {tags.kind: name for name, tags in reversed(self.spec.tasks.items())} | named
        return {kind: chosen[kind] for kind in get_args(Kind) if kind in chosen}


def _default_device() -> str:
    if fault := gpu_fault():
        report.warn([f"Tagging on the CPU. {fault}"])
    return "cuda" if torch.cuda.is_available() and not fault else "cpu"


def _device(name: str) -> torch.device:
    try:
        if (device := torch.device(name)).type == "cuda" and (fault := gpu_fault(device.index or 0)):
            raise InputError(fault)
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"Cannot use the device {name}: {str(error).splitlines()[0]}") from None
