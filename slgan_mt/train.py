"""The entry for `deepspeed slgan_mt/train.py`: `slgan train`, once per rank."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Run by path, this folder leads the import path, where its modules would hide libraries of the same names.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from slgan_mt.cli import console

    console("train")
