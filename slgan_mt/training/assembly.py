"""Turn a run's settings into what it trains: the model, its spec and its examples."""

from typing import NamedTuple

import torch

from slgan_mt.config import RunConfig
from slgan_mt.corpus.tasks import Task
from slgan_mt.corpus.training_set import TrainingSet
from slgan_mt.model.discriminator import Discriminator
from slgan_mt.model.generator import Generator
from slgan_mt.model.pretrained import Pretrained
from slgan_mt.model.slgan import Slgan
from slgan_mt.storage.spec import KnownWords, ModelSpec
from slgan_mt.training.warm_start import StartingModel


class Assembly(NamedTuple):
    model: Slgan
    spec: ModelSpec
    examples: TrainingSet


def assemble(config: RunConfig, tasks: dict[str, Task]) -> Assembly:
    settings, gan = config.train, config.gan
    pretrained = StartingModel(config.start_from) if config.start_from else Pretrained(config.encoder)
    tokenizer, tag_sets = pretrained.tokenizer(config.window), {name: task.tags for name, task in tasks.items()}
    encoder = pretrained.encoder(settings.dropout)
    d_encoder = pretrained.encoder(settings.dropout, gan.layers) if gan.enabled else None
    torch.manual_seed(settings.seed)  # the generator starts the same with and without a discriminator
    generator = Generator(encoder, tag_sets, settings.dropout, reference_crf=settings.crf == "pytorch-crf")
    if isinstance(pretrained, StartingModel):
        for name, head in generator.by_task.items():
            pretrained.warm_start(name, tag_sets[name], head)
    discriminator = Discriminator(d_encoder, map(len, tag_sets.values()), gan) if d_encoder else None
    model = Slgan(generator, discriminator, gan, [task.weight for task in config.tasks.values()])

    examples = TrainingSet(tasks, config.unit, tokenizer)
    known_words = {name: KnownWords(map(KnownWords.hash, words)) for name, words in examples.words.items()}
    reading = {
        name: {"column": task.column, "scheme": task.scheme, "join": task.join} for name, task in config.tasks.items()
    }
    spec = ModelSpec(encoder.describe(), tokenizer, config.unit, tag_sets, known_words, reading)
    return Assembly(model, spec, examples)
