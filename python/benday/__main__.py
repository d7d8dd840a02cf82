"""Starts the `benday` command, which lies in the package beside the libraries that it needs."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program inherits that.
    os.execv(Path(__file__).with_name("benday"), ["benday", *sys.argv[1:]])


if __name__ == "__main__":
    main()
