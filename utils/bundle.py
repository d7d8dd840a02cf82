"""Usage: bundle.py LIBRARY TOOLCHAIN

Copies the toolchain's shared libraries that LIBRARY needs into benday.libs beside it, and their
licences into licenses. The copies get names of their own, and so do all their symbols. A program
can then have another protobuf, ONNX or HDF5, and neither side ever calls the other's.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from licences import copy_licences

PREFIX = "benday_"
# The C++ interface passes strings and exceptions, so these must be the program's own.
COMPILER_LIBRARIES = {"libstdc++.so.6", "libgcc_s.so.1"}


class Toolchain:
    def __init__(self, root: Path) -> None:
        self.root = root

    def run(self, program: str, *arguments: str | Path) -> list[str]:
        command = [self.root / "bin" / program, *arguments]
        return subprocess.check_output(command, text=True).split()

    def needs_of(self, library: Path) -> set[Path]:
        """What it needs from here. The C library is not here."""
        names = set(self.run("patchelf", "--print-needed", library)) - COMPILER_LIBRARIES
        return {path for name in names if (path := self.root / "lib" / name).exists()}

    def symbols_of(self, *libraries: Path) -> set[str]:
        flags = ["--dynamic", "--defined-only", "--format=just-symbols"]
        words = (word for path in libraries for word in self.run("llvm-nm", *flags, path))
        return {word.partition("@")[0] for word in words}


def bundle(library: Path, toolchain: Toolchain) -> set[Path]:
    needed: set[Path] = set()
    waiting = [library]
    while waiting:
        found = toolchain.needs_of(waiting.pop()) - needed
        needed |= found
        waiting += found

    shared = toolchain.symbols_of(*(toolchain.root / "lib" / name for name in COMPILER_LIBRARIES))
    symbols = toolchain.symbols_of(*needed) - shared
    replacements = [
        word for path in needed for word in ("--replace-needed", path.name, own_name(path))
    ]
    folder = library.with_name("benday.libs")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with tempfile.NamedTemporaryFile("w") as table:
        table.writelines(f"{symbol} {PREFIX}{symbol}\n" for symbol in sorted(symbols))
        table.flush()

        def isolate(path: Path, search: str) -> None:
            toolchain.run("patchelf", "--rename-dynamic-symbols", table.name, path)
            toolchain.run("patchelf", *replacements, "--set-soname", path.name, path)
            toolchain.run("patchelf", "--force-rpath", "--set-rpath", search, path)

        for path in needed:
            copy = folder / own_name(path)
            toolchain.run("llvm-strip", "--strip-unneeded", path, "-o", copy)
            isolate(copy, "$ORIGIN")
        isolate(library, f"$ORIGIN/{folder.name}")
    return needed


def own_name(library: Path) -> str:
    return library.name.replace("lib", f"lib{PREFIX}", 1)


if __name__ == "__main__":
    library, root = map(Path, sys.argv[1:])
    copy_licences(bundle(library, Toolchain(root)), root, library.with_name("licenses"))
