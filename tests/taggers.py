"""Taggers that cost no training, and what every result must satisfy."""

import json
from bisect import bisect_left, bisect_right
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
import regex
import torch

from slgan_mt import Tagger
from slgan_mt.encoding.tags import TagSet
from slgan_mt.model.encoder import EncoderSizes, PackedEncoder
from slgan_mt.model.generator import Generator
from slgan_mt.storage.model_folder import load_model

SAVED = Path(__file__).with_name("saved")
MODEL = SAVED / "format1"
HARD = [json.loads(line) for line in Path(__file__).with_name("hard_text.jsonl").read_bytes().splitlines()]
HARD_TEXTS = [case["text"] for case in HARD]
LABELS = {"ws": ["WORD"], "pos": ["NOUN", "VERB"], "ner": ["LOC", "PER"]}


def random_tagger(kinds, unit="char", encoder=None, labels=LABELS, **sizes):
    """`kinds` are by task. The vocabulary is the saved model's."""
    torch.manual_seed(0)
    spec = load_model(MODEL)[0]
    encoder = encoder or PackedEncoder(EncoderSizes(**spec.encoder["packed"] | sizes))
    tasks = {name: TagSet(kind, unit, labels[kind]) for name, kind in kinds.items()}
    shapes = {name: each.shape for name, each in Generator(encoder, tasks).state_dict().items()}
    weights = {name: torch.randn(shape) / (shape[-1] ** 0.5 if shape[1:] else 10) for name, shape in shapes.items()}
    weights |= {name: weight + 1 for name, weight in weights.items() if name.lower().endswith("norm.weight")}
    reading = {name: {} for name in tasks}
    spec = replace(spec, encoder=encoder.describe(), unit=unit, heads=tasks, reading=reading)
    return Tagger(spec, weights, "cpu", "fp32")


def spans(result, layer):
    return [(span["text"], span["pos" if layer == "words" else "label"]) for span in result[layer]]


def assert_same_spans(actual, expected, tolerance=1e-4):
    assert actual.get("sentences") == expected.get("sentences", actual.get("sentences"))
    for layer in ("words", "entities"):
        close = [span | {"score": pytest.approx(span["score"], abs=tolerance)} for span in expected[layer]]
        assert actual[layer] == close


def assert_sound(result, text):
    assert result["text"] == text
    cluster_edges = set(accumulate(map(len, regex.findall(r"\X", text)), initial=0))
    for span in result["words"] + result["entities"]:
        assert span["text"] == text[span["start"] : span["end"]] and {span["start"], span["end"]} <= cluster_edges
        assert span["text"].strip() and 0 < span["score"] <= 1
    assert all(left["end"] <= right["start"] for left, right in pairwise(result["entities"]))
    edges = [0, *(word[edge] for word in result["words"] for edge in ("start", "end")), len(text)]
    assert all(left <= right for left, right in pairwise(edges))
    assert not "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)).strip()
    cuts = [0, *(sentence[edge] for sentence in result["sentences"] for edge in ("start", "end")), len(text)]
    assert cuts == sorted(cuts) and set(cuts) <= cluster_edges
    assert not "".join(text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)).strip()
    for span in result["words"] + result["entities"]:  # each lies in one sentence, and in one paragraph
        assert bisect_right(cuts, span["start"]) == bisect_left(cuts, span["end"])
        assert not regex.search(r"\n\s*\n", span["text"])
    for word in result["words"]:
        assert word["pos"] and not any(map(str.isspace, regex.findall(r"\X", word["text"])))
