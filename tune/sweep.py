"""`slgan sweep`, from a checkout: python tune/sweep.py --config run.yaml"""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from slgan_mt.cli import console

    console("sweep")
