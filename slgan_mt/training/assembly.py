"""Turn a run's settings into what it trains: the model, its blueprint and its examples."""

from typing import NamedTuple

import torch

from slgan_mt.config import RunConfig
from slgan_mt.data.tasks import Task
from slgan_mt.data.training_set import TrainingSet
from slgan_mt.model.generator import Generator
from slgan_mt.model.pretrained import Pretrained
from slgan_mt.model.slgan import Slgan
from slgan_mt.tagging.store import Blueprint, KnownWords
from slgan_mt.training.trained import Trained


class Assembly(NamedTuple):
    model: Slgan
    blueprint: Blueprint
    examples: TrainingSet


def assemble(config: RunConfig, tasks: dict[str, Task]) -> Assembly:
    settings, gan = config.train, config.gan
    pretrained = Trained(config.start_from) if config.start_from else Pretrained(config.encoder)
    speller, tag_sets = pretrained.speller(config.window), {name: task.tags for name, task in tasks.items()}
    encoder = pretrained.encoder(settings.dropout)
    judge_encoder = pretrained.encoder(settings.dropout, gan.layers) if gan.enabled else None
    torch.manual_seed(settings.seed)  # the generator starts the same with and without a discriminator
    generator = Generator(encoder, tag_sets, settings.dropout, reference_crf=settings.crf == "pytorch-crf")
    if isinstance(pretrained, Trained):
        for name, head in generator.by_task.items():
            pretrained.teach(name, tag_sets[name], head)
    model = Slgan(generator, judge_encoder, gan, [task.weight for task in config.tasks.values()])

    examples = TrainingSet(tasks, config.unit, speller)
    known_words = {name: KnownWords(map(KnownWords.hash, words)) for name, words in examples.words.items()}
    reading = {
        name: {"column": task.column, "scheme": task.scheme, "join": task.join} for name, task in config.tasks.items()
    }
    blueprint = Blueprint(encoder.describe(), speller, config.unit, tag_sets, known_words, reading)
    return Assembly(model, blueprint, examples)
