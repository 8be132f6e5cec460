"""`python -m benchmarks.endurance ENCODER`: a rank's memory through 5,000 steps, with scoring and checkpoints."""

from tempfile import TemporaryDirectory
from typing import Any

import psutil
import typer

from slgan_mt.config import load_config, load_ds_config
from slgan_mt.training.run import train

EPOCHS, STEPS = 77, 65  # of four sentences each


def main(encoder: str) -> None:
    resident: list[float] = []

    def measure(epochs: list[dict[str, Any]]) -> bool:
        resident.append(psutil.Process().memory_info().rss / 1e6)
        return False

    settings = [f"encoder={encoder}", "gan.layers=1", "train.batch_size=4", "train.checkpoint_steps=100"]
    with TemporaryDirectory() as output:
        settings += [f"output={output}", f"train.epochs={EPOCHS}", f"train.patience={EPOCHS}"]
        train(load_config(None, settings), load_ds_config(None), measure)
    print("| Step | Resident MB | Against the first |\n|--:|--:|--:|")
    for epoch in (4, 8, 16, 31, 46, 62, EPOCHS):
        print(f"| {epoch * STEPS} | {resident[epoch - 1]:.1f} | {resident[epoch - 1] / resident[3]:.3f} |")


if __name__ == "__main__":
    typer.run(main)
