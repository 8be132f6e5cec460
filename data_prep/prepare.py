"""The entry for `python data_prep/prepare.py`: `slgan prepare`."""

from slgan_mt.cli import console

if __name__ == "__main__":
    console("prepare")
