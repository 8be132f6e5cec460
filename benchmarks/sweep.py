"""What Ray adds to a run: python -m benchmarks.sweep OUTPUT ARGUMENTS_OF_SLGAN_SWEEP..."""

import json
import subprocess
import sys
import time
from pathlib import Path


def seconds(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("slgan"), *arguments], check=True)
    return time.perf_counter() - began


def in_epochs(run: Path) -> float:
    return sum(epoch["seconds"] for epoch in json.loads((run / "metrics.json").read_bytes())["epochs"])


def main(output: Path, arguments: list[str]) -> None:
    whole = seconds("sweep", *arguments, f"output={output}", "overwrite=true")
    trials = json.loads((output / "slgan-sweep.json").read_bytes())["trials"]
    print(f"The sweep took {whole:.1f} s, of which its trials took {sum(t['seconds'] for t in trials):.1f} s")
    finished = [trial for trial in trials if trial["status"] == "finished"]
    for trial in finished[:2]:  # one in a new process, and one in a used one
        run, alone = output / "trials" / trial["name"], output / "alone"
        by_itself = seconds("train", f"--config={run / 'config.yaml'}", f"output={alone}", "overwrite=true")
        print(
            f"Trial {trial['name']}: {trial['seconds']:.1f} s against {by_itself:.1f} s alone, "
            f"{trial['seconds'] / by_itself:.3f} times; its epochs {in_epochs(run) / in_epochs(alone):.3f} times"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
