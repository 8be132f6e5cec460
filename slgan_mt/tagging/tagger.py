"""A trained generator, ready for text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from importlib.util import find_spec
from itertools import accumulate, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, get_args, overload

import numpy as np

from slgan_mt.data.sentence import Kind, Sentence
from slgan_mt.decoding.dictionary import Dictionary, Entries
from slgan_mt.decoding.document import Document
from slgan_mt.errors import InputError
from slgan_mt.storage import hub
from slgan_mt.storage.model_folder import load_model, save_model
from slgan_mt.storage.spec import ModelSpec, OnnxGraph, Weights, as_array
from slgan_mt.tagging.decoder import Decoder
from slgan_mt.tagging.network import Network
from slgan_mt.tagging.results import Result

Text = str | Sequence[str] | Sentence  # raw, or its words, or both as a reader gives them
_FIRST_BATCH = 64  # characters of a stream; each batch doubles, so that the first results come at once


class Tagger:
    """Gives a text's sentences, words and entities, with offsets and scores. Any number of threads may call it."""

    def __init__(
        self, spec: ModelSpec, weights: Weights, device: str | None = None, precision: str = "auto",
        check: bool = False, network: Network | None = None,
    ) -> None:  # fmt: skip
        """With `check`, a GPU's kernels are compared with plain torch first."""
        self.spec, self.weights, self._placement = spec, weights, (device, precision)
        self.network: Network
        if network:
            self.network = network
        elif graph := spec.graph or _student_graph(spec, weights, device, precision):
            from slgan_mt.tagging.onnx_backend import OnnxNetwork

            self.network = OnnxNetwork(spec, weights, graph)
        else:
            from slgan_mt.tagging.torch_backend import TorchNetwork

            self.network = network = TorchNetwork(spec, weights, device, precision)
            if check:
                network.check_kernels()
        self.decoder = self._decoder((), (), only=False)

    @classmethod
    def from_pretrained(cls, folder: str | Path, device: str | None = None, precision: str = "auto") -> Self:
        """From a model's folder, its run's, or hf:OWNER/NAME. An exported model runs on the CPU, as it was exported."""
        spec, weights = load_model(folder)
        if spec.graph and (device not in (None, "cpu") or precision not in ("auto", spec.graph.precision)):
            raise InputError(f"{folder} is an export, which runs on the CPU in {spec.graph.precision}.")
        if precision not in ("auto", "fp32", "bf16", "fp16") and not spec.graph:
            raise InputError(f"The precision is auto, fp32, bf16 or fp16, not {precision}. `slgan export` makes int8.")
        return cls(spec, weights, device, precision, check=True)

    def save_pretrained(self, folder: str | Path, private: bool = True) -> None:
        """To a folder. Only a name written hf:OWNER/NAME is uploaded to the hub."""
        if not hub.is_named(folder):
            save_model(Path(folder).expanduser(), self.spec, self.weights)
            return
        with TemporaryDirectory() as scratch:
            save_model(Path(scratch), self.spec, self.weights)
            hub.upload(Path(scratch), folder, private)

    @property
    def device(self) -> Any:
        return getattr(self.network, "device", "cpu")

    @property
    def tasks(self) -> Mapping[Kind, str]:
        """For each kind, the task that gives the words, their parts of speech, or the entities."""
        return self.decoder.first

    @property
    def labels(self) -> dict[str, list[str]]:
        """The labels of each task in use, but for segmentation, which has none."""
        tasks = (*self.tasks.values(), *self.decoder.others)
        return {task: self.spec.labels(task) for task in tasks if self.spec.tasks[task].kind != "ws"}

    def using(self, tasks: str | Iterable[str] = (), dictionary: Entries = (), only: bool = False) -> Self:
        """A tagger on the same weights, with these tasks in place of the first of their kinds, and this dictionary.

        With `only`, no other task is computed, except the segmentation that parts of speech keep to.
        """
        other = copy(self)
        other.decoder = self._decoder([tasks] if isinstance(tasks, str) else list(tasks), dictionary, only)
        return other

    @overload
    def __call__(self, texts: str) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[Text]) -> list[Result]: ...
    def __call__(self, texts: str | Iterable[Text]) -> Result | list[Result]:
        """Of one text or of many. Among many, a list of strings is a text's given words."""
        return self([texts])[0] if isinstance(texts, str) else list(self._stream(texts, self.network.unit_budget))

    def stream(self, texts: Iterable[Text]) -> Iterator[Result]:
        """The results in order, holding only a batch of the texts at a time."""
        return self._stream([texts] if isinstance(texts, str) else texts, _FIRST_BATCH)

    def cut(self, text: str) -> list[str]:
        """The words of a text."""
        if self.spec.unit != "word" and not self.tasks.keys() & {"ws", "pos"}:
            raise InputError("The model finds no words, only entities.")
        return [word["text"] for word in self(text)["words"]]

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> tuple[Any, ...]:
        """The whole model, so that it opens on a machine that lacks its folder."""
        graph, decoder = self.spec.graph, self.decoder
        spec = replace(self.spec, graph=graph and OnnxGraph(graph.precision, bytes(graph.onnx)))
        weights = {name: as_array(weight) for name, weight in self.weights.items()}
        return spec, weights, self._placement, (decoder.first, decoder.others, decoder.dictionary)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        spec, weights, (device, precision), choices = state
        weights = {name: np.require(weight, requirements="W") for name, weight in weights.items()}  # as torch wants
        Tagger.__init__(self, spec, weights, device, precision, check=True)
        self.decoder = Decoder(spec, self.network, *choices)

    def _stream(self, texts: Iterable[Text], limit: int) -> Iterator[Result]:
        for form, alike in groupby(texts, type):
            batch: list[Sentence] = []
            size = 0
            for sentence in map(self._sentence, alike):
                if batch and size + len(sentence.text) > limit:
                    yield from self._tag(batch, form)
                    batch, size, limit = [], 0, min(2 * limit, self.network.unit_budget)
                batch.append(sentence)
                size += len(sentence.text) + 2  # for the control tokens
            yield from self._tag(batch, form)

    def _tag(self, batch: list[Sentence], form: type) -> list[Result]:
        document = self.decoder.document(batch, given=not issubclass(form, str))
        if document.given and form is not Sentence:
            _check_words(batch, document)
        return self.decoder.results(batch, document)

    def _sentence(self, text: Any) -> Sentence:
        if isinstance(text, str):
            return Sentence(text, (), None)
        if isinstance(text, Sentence):
            return text
        if not isinstance(text, list | tuple) or not all(isinstance(w, str) and w and w == w.strip() for w in text):
            raise InputError(f"A text is a string, or a list of words with no whitespace around them: {text!r:.80}")
        joins = [self.spec.reading[task].get("join") for task in self.tasks.values()]
        join = next((each for each in joins if each is not None), " " * (self.spec.unit != "char"))
        starts = accumulate((len(word) + len(join) for word in text), initial=0)
        tokens = tuple((start, start + len(word)) for word, start in zip(text, starts, strict=False))
        return Sentence(join.join(text), tokens, None)

    def _decoder(self, names: Sequence[str], entries: Entries, only: bool) -> Decoder:
        tasks, named = self.spec.tasks, dict[Kind, str]()
        for name in names:
            if (other := named.setdefault(kind := self.spec.tags(name).kind, name)) != name and not only:
                raise InputError(f"The tasks {other} and {name} are both of the kind {kind}. Choose one.")
        chosen = {tags.kind: name for name, tags in reversed(tasks.items())} | named
        needed = named.keys() | ({"ws"} if "pos" in named else set()) if only else chosen.keys()
        first = {kind: chosen[kind] for kind in get_args(Kind) if kind in chosen and kind in needed}
        others = [name for name in dict.fromkeys(names if only else tasks) if name not in first.values()]
        dictionary = Dictionary(entries, {kind: tasks[name] for kind, name in chosen.items()})
        return Decoder(self.spec, self.network, first, others, dictionary)


def _student_graph(spec: ModelSpec, weights: Weights, device: str | None, precision: str) -> OnnxGraph | None:
    """A student's operations are so small that torch's own overhead would halve its speed."""
    if spec.is_student and device in (None, "cpu") and precision == "auto" and find_spec("onnxruntime"):
        from slgan_mt.model.student import StudentSizes
        from slgan_mt.tagging.onnx_graph import GraphWriter

        writer = GraphWriter(weights, StudentSizes(**spec.encoder["student"]), {})
        return OnnxGraph("fp32", writer.model(len(spec.heads)))
    return None


def _check_words(batch: list[Sentence], document: Document) -> None:
    starts, ends = set(document.units.starts.tolist()), set(document.units.ends.tolist())
    for (text, tokens, _), shift in zip(batch, document.text_starts.tolist(), strict=False):
        for start, end in tokens:
            if start + shift not in starts or end + shift not in ends:
                word = text[start:end]
                raise InputError(
                    f"The given word {word!r} starts or ends inside a character. Join it to its neighbour."
                )
