"""Go on with a run that slgan-mt 0.3 began. Its heads have the labels that its own way of holding out left them."""

from hashlib import blake2b

import numpy as np

from slgan_mt.config import RunConfig
from slgan_mt.corpus.tasks import Task, folds_of


def restore_labels(config: RunConfig, tasks: dict[str, Task]) -> None:
    settings, held_out = config.train, set[str]()
    for name, task in tasks.items():
        if config.tasks[name].dev is None:
            lots = {
                text: blake2b(f"{settings.seed} {text}".encode(errors="surrogatepass")).digest()
                for text in task.whole.texts()
            }
            held_out.update(sorted(lots, key=lots.__getitem__)[: max(1, round(settings.dev_share * len(lots)))])
    for task in tasks.values():
        trained = np.array([text not in held_out for text in task.whole.texts()])
        trained &= folds_of(task.whole, settings.folds) != settings.fold
        task.tags = task.tags.with_labels(task.whole.where(trained).labels)
