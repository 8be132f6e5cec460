"""Turn a run's settings into what it trains: the model, its spec and its examples."""

import os
from typing import Any, NamedTuple

import numpy as np
import torch

from slgan_mt.config import RunConfig
from slgan_mt.corpus.heads import Head, by_level
from slgan_mt.corpus.sentences import Sentences
from slgan_mt.corpus.tasks import Task
from slgan_mt.corpus.training_set import TrainingSet, words_of
from slgan_mt.data.readers.conllu import NAMES
from slgan_mt.encoding.word_splitter import WordSplitter, learn_rules
from slgan_mt.errors import InputError
from slgan_mt.model.discriminator import Discriminator
from slgan_mt.model.encoder import Encoder, PaddedEncoder
from slgan_mt.model.generator import Generator
from slgan_mt.model.pretrained import Pretrained
from slgan_mt.model.slgan import Slgan
from slgan_mt.model.student import StudentEncoder, StudentSizes
from slgan_mt.storage.spec import ModelSpec
from slgan_mt.storage.training_text import KnownWords, TrainingText
from slgan_mt.training.teacher import Teacher
from slgan_mt.training.warm_start import StartingModel

# The options that `slgan evaluate` reads files with.
_READING = ("column", "scheme", "join", "offsets", "tag_names", "entity_labels", "underscores", "documents")
_SAMPLE = 15_000  # sentences of each task, from which the splitting of text is learned


class Assembly(NamedTuple):
    model: Slgan
    spec: ModelSpec
    examples: TrainingSet
    training_text: TrainingText


def assemble(config: RunConfig, tasks: dict[str, Task], canonical: bool = True) -> Assembly:
    """Only a run that was begun under model format 1 is not `canonical`."""
    source = StartingModel(config.start_from) if config.start_from else Pretrained(config.encoder, canonical)
    start = source if isinstance(source, StartingModel) else None
    kept = start if config.keep_learned else None
    own = {name: Head(task.tags, task.train, config.tasks[name].weight) for name, task in tasks.items()}
    if kept and kept.spec.unit != config.unit:
        raise InputError(f"{kept.name} has unit={kept.spec.unit}. Leave unit unset, or set keep_learned=false.")
    all_tasks = Teacher(kept, config, tasks).fill_in(own) if kept else own
    if start and os.environ.get("RANK", "0") == "0":
        start.describe(own, all_tasks)
    heads = by_level(all_tasks, kept.spec.heads if kept else {})

    tokenizer = source.tokenizer(config.window, config.unit)
    model = _model(config, source, heads)
    examples = TrainingSet(heads, tokenizer)
    reading = {name: {key: getattr(task, key) for key in _READING} for name, task in config.tasks.items()}
    tag_sets = {name: head.tags for name, head in heads.items()}
    spec = ModelSpec(model.generator.encoder.describe(), tokenizer, config.unit, tag_sets, reading)
    spec.conllu_columns = {name: column for name, task in tasks.items() if (column := _conllu_column(task.whole))}
    spec.context = max(task.context for task in tasks.values())
    if kept:
        old = kept.spec
        spec.reading, spec.conllu_columns = old.reading | reading, old.conllu_columns | spec.conllu_columns
        spec.temperatures = dict(old.temperatures)
        spec.context = spec.context if config.student else max(spec.context, old.context)
        spec.word_splitter = old.word_splitter
    if config.unit == "word" and not spec.word_splitter.rules:  # as the task that gives the words, if there is one
        first = min(tasks.values(), key=lambda task: task.tags.kind != "pos")
        spec.word_splitter = WordSplitter(first.train.remembered(["splitting"], _splitting_rules))

    words = {
        name: KnownWords(map(KnownWords.hash, words_of(task.train)))
        for name, task in tasks.items()
        if task.tags.kind == "ws"
    }
    text = TrainingText(words, np.unique(np.concatenate([head.sentences.wordings for head in heads.values()])))
    return Assembly(model, spec, examples, text.joined(start.training_text) if start else text)


def _model(config: RunConfig, source: Pretrained | StartingModel, heads: dict[str, Head]) -> Slgan:
    settings, gan = config.train, config.gan
    has_own_encoder = gan.enabled and gan.layers > 0
    d_encoder = source.encoder(settings.dropout, min(gan.layers, source.depth)) if has_own_encoder else None
    encoder = source.encoder(settings.dropout)
    if config.student:
        encoder = _student(encoder, config)
    torch.manual_seed(settings.seed)  # the generator starts the same with and without a discriminator
    tag_sets = {name: head.tags for name, head in heads.items()}
    generator = Generator(encoder, tag_sets, settings.dropout, reference_crf=settings.crf == "pytorch-crf")
    if isinstance(source, StartingModel) and not config.student:
        for name, head in generator.by_task.items():
            source.warm_start(name, tag_sets[name], head)
    discriminator = Discriminator(d_encoder, encoder.width, map(len, tag_sets.values()), gan) if gan.enabled else None
    return Slgan(generator, discriminator, gan, [head.weight for head in heads.values()])


def _student(teacher: Encoder, config: RunConfig) -> StudentEncoder:
    embeddings = (teacher.model.get_input_embeddings() if isinstance(teacher, PaddedEncoder) else teacher.pieces).weight
    torch.manual_seed(config.train.seed)
    student = StudentEncoder(StudentSizes.named(config.student or "", len(embeddings)), config.train.dropout)
    student.inherit(embeddings.detach())
    return student


def _conllu_column(sentences: Sentences) -> str | None:
    layout: dict[str, Any] = next(iter(sentences.layouts.values()))
    column = str(layout["column"]).lower()
    if layout["format"] != "conllu" or layout["column"] is None:
        return None
    return NAMES[int(column) - 1] if column.isdecimal() else column


def _splitting_rules(sentences: Sentences) -> dict[str, bool]:
    return learn_rules(sentences[:: 1 + len(sentences) // _SAMPLE])
