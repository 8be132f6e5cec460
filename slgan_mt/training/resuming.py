"""Move a run's state between its ranks and a checkpoint. Tensors are whole there, so any ranks can take them up."""

from dataclasses import asdict
from functools import partial
from hashlib import sha256

from safetensors.torch import load_file, save_file

from slgan_mt.errors import InputError
from slgan_mt.storage.spec import ModelSpec, Weights
from slgan_mt.training.checkpoints import Checkpoint
from slgan_mt.training.discriminator_file import saved_name
from slgan_mt.training.distributed.engine import Engine
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.progress import Progress


def save(folder: RunFolder, engine: Engine, spec: ModelSpec, progress: Progress, best: Weights) -> None:
    checkpoints = folder.checkpoints

    def write(name: str, tensors: Weights) -> None:
        with folder.writing():
            checkpoints.draft.mkdir(exist_ok=True)
            save_file(
                {saved_name(key): tensor for key, tensor in tensors.items()}, checkpoints.draft / f"{name}.safetensors"
            )

    def commit() -> None:
        contents = {
            "loss_scaler": engine.state.loss_scaler(),
            "encoder": _signature(spec, engine),
            "progress": asdict(progress),
        }
        with folder.writing():
            checkpoints.commit(
                progress.step, contents | {"curves": folder.curves()}, folder.config.train.keep_checkpoints
            )

    engine.group.on_first(checkpoints.discard_draft)
    for name, shard in engine.shards().items():  # one at a time, to spare memory
        engine.group.on_first(partial(write, name, engine.gather(shard)))
    engine.group.on_first(partial(write, "best", best))
    engine.group.on_first(commit)


def restore(folder: RunFolder, checkpoint: Checkpoint, engine: Engine, spec: ModelSpec) -> tuple[Progress, Weights]:
    """Returns the progress, and the generator's weights at the best epoch."""
    path, contents = checkpoint
    if contents["encoder"] != _signature(spec, engine):
        raise InputError(
            f"The encoder is not the one that {path} was trained with. Restore it, or choose another output."
        )

    def read(kind: str) -> Weights:
        saved = load_file(path / f"{kind}.safetensors")
        return {name: saved[saved_name(name)] for name in engine.shapes}

    engine.restore(read, contents["loss_scaler"])
    engine.group.on_first(lambda: folder.rewind_curves(contents["curves"]))
    # Copied, or the mapping would keep the file on disk after its checkpoint is removed.
    best = {name: weight.clone() for name, weight in load_file(path / "best.safetensors").items()}
    return Progress(**contents["progress"]), best


def _signature(spec: ModelSpec, engine: Engine) -> str:
    """The settings name the encoder, but what goes by that name can change."""
    vocabulary = sorted(spec.tokenizer.backend.get_vocab().items())
    shapes = sorted((saved_name(name), *shape) for name, shape in engine.shapes.items())
    return sha256(ascii([shapes, vocabulary]).encode()).hexdigest()
