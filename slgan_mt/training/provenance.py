"""What a run was trained with, beside its settings and data."""

import json
import platform
import shutil
import subprocess
from importlib import metadata
from typing import Any

from slgan_mt.config import PACKAGE


def software() -> dict[str, Any]:
    packages = {each["Name"]: each["Version"] for each in (found.metadata for found in metadata.distributions())}
    return {"commit": _commit(), "python": platform.python_version(), "packages": packages}


def _commit() -> str | None:
    """Of slgan-mt itself: its checkout's, with -dirty after an edit, or the one that pip installed from."""
    if (PACKAGE.parent / ".git").exists() and (git := shutil.which("git")):
        command = [git, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True).stdout.strip() or None
    for found in metadata.distributions(name="slgan-mt"):
        return json.loads(found.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id")
    return None
