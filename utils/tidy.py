"""Runs clang-tidy on the given folders, or on all that the build compiles.

Nearly all of clang-tidy's time goes to upstream headers, so each folder is read as one unity file,
and is skipped while nothing that it includes has changed since it last passed.
"""

import hashlib
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
JOBS = 2  # Each takes a few gigabytes.

# clang-tidy gets the precompiled header as text, since it sees no macros or includes in the binary.
DROPPED_FLAGS = re.compile(r" -Xclang -include-pch -Xclang \S+| -Winvalid-pch| -o \S+ -c .*$")


def commands_by_folder() -> dict[Path, dict[Path, str]]:
    folders: dict[Path, dict[Path, str]] = defaultdict(dict)
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(BUILD.resolve()):
            folders[source.parent][source] = entry["command"]
    return folders


def fingerprint(compiler: str, flags: list[str], unity: Path) -> str:
    """A hash of the flags, the checks and every file of ours that `unity` includes."""
    rule = subprocess.run(
        [compiler, *flags, "-w", "-M", unity], capture_output=True, text=True, check=False
    ).stdout
    included = {Path(word) for word in shlex.split(rule.replace("\\\n", " "))}
    ours = sorted(
        path for path in included if path.resolve().is_relative_to(ROOT) and path.is_file()
    )
    digest = hashlib.sha256(shlex.join([compiler, *flags]).encode())
    for path in [ROOT / ".clang-tidy", unity, *ours]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def tidy(folder: Path, commands: dict[Path, str]) -> bool:
    name = folder.relative_to(ROOT)
    unity = BUILD / "tidy" / name / "Unity.cpp"
    unity.parent.mkdir(parents=True, exist_ok=True)
    unity.write_text("".join(f'#include "{source}" // NOLINT\n' for source in sorted(commands)))
    compiler, *flags = shlex.split(DROPPED_FLAGS.sub("", commands[min(commands)]))

    stamp = unity.with_name("passed")
    current = fingerprint(compiler, flags, unity)
    if stamp.exists() and stamp.read_text() == current:
        return True
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    result = subprocess.run(
        ["clang-tidy", *options, unity, "--", *flags], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        print(f"{result.stdout}{result.stderr}clang-tidy: {name} failed", flush=True)
        return False
    print(f"clang-tidy: {name} passed", flush=True)
    stamp.write_text(current)
    return True


def main() -> None:
    folders = commands_by_folder()
    chosen = [Path(argument).resolve() for argument in sys.argv[1:]] or list(folders)
    for folder in chosen:
        if folder not in folders:
            sys.exit(f"the build compiles nothing in {folder}")
    with ThreadPoolExecutor(JOBS) as pool:
        passed = list(pool.map(lambda folder: tidy(folder, folders[folder]), chosen))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
