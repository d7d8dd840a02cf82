"""Holds benday and every peer to AVX2, for which few of them have a setting."""

import os
import subprocess
import sys
from pathlib import Path

LIBRARY = "benday-avx2.so"


def is_in_force() -> bool:
    return LIBRARY in os.environ.get("LD_PRELOAD", "")


def run_again(folder: Path) -> int:
    """Runs this command anew, since libraries ask for the CPU's features as they are loaded."""
    source, library = Path(__file__).with_suffix(".c"), folder / LIBRARY
    subprocess.run([os.environ["CC"], "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    preloaded = f"{library} {os.environ.get('LD_PRELOAD', '')}"
    return subprocess.call(sys.orig_argv, env=os.environ | {"LD_PRELOAD": preloaded})
