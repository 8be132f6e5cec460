"""Start the product as users do."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]


def start(*command, cwd=ROOT, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.Popen(
        list(map(str, command)), cwd=cwd, env=os.environ | {"PATH": path} | variables, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True,
    )  # fmt: skip


def finish(process):
    """Its output, once it has exited with 0. Ranks that hang are ended together with their launcher."""
    try:
        output = process.communicate(timeout=400)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        output = process.communicate()[0]
    assert process.returncode == 0, output[-6000:]
    return output


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def accelerator(ranks):
    """GPUs where there are enough for a rank each, and else CPU ranks."""
    return {} if torch.cuda.device_count() >= ranks else {"DS_ACCELERATOR": "cpu", "LOCAL_SIZE": str(ranks)}


def deepspeed(ranks, *arguments):
    flags = [f"--num_accelerators={ranks}", f"--master_port={free_port()}"]
    return start("deepspeed", *flags, *arguments, **accelerator(ranks))
