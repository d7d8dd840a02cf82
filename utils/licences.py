"""Usage: licences.py UNPACKED_WHEEL

Copies the licences of the toolchain's packages that a repaired wheel holds into its metadata.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

PREFIX = Path(os.environ["CONDA_PREFIX"])
# Their headers or static libraries are part of benday's own binaries.
COMPILED_IN = ["flatbuffers", "lld", "llvmdev", "mlir", "nlohmann_json", "pybind11"]

Package = dict[str, Any]


def packages_in(wheel: Path) -> dict[str, Package]:
    records = (json.loads(path.read_text()) for path in PREFIX.glob("conda-meta/*.json"))
    installed = {package["name"]: package for package in records}
    owners = {file: name for name, package in installed.items() for file in package["files"]}
    # auditwheel puts a hash into the name of each library that it copies.
    libraries = [re.sub(r"-[0-9a-f]{8}\.", ".", path.name) for path in wheel.glob("*.libs/*")]
    names = {*COMPILED_IN, *(owners[f"lib/{library}"] for library in libraries)}
    return {name: installed[name] for name in sorted(names)}


def copy_licences(package: Package, folder: Path) -> None:
    """Most packages leave their texts in conda's cache. GCC's install them instead."""
    folder.mkdir(parents=True)
    if (cached := Path(package["extracted_package_dir"], "info/licenses")).is_dir():
        shutil.copytree(cached, folder, dirs_exist_ok=True)
    for file in package["files"]:
        if file.startswith("share/licenses/"):
            shutil.copy(PREFIX / file, folder)
    if not any(folder.iterdir()):
        sys.exit(
            f"{package['name']} has no licence in {cached}; if conda's cache was cleaned, "
            f"remove {PREFIX} so that it is installed again"
        )


def main(wheel: Path) -> None:
    (metadata,) = wheel.glob("*.dist-info")
    folder = metadata / "licenses/bundled"
    rows = []
    for name, package in packages_in(wheel).items():
        copy_licences(package, folder / name)
        rows.append(f"{name} {package['version']}: {package['license']}\n")
    (folder / "INDEX.txt").write_text("".join(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
