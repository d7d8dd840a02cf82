"""The licences of the toolchain's packages that a release holds."""

import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

# Their headers or static libraries are part of benday's own binaries.
COMPILED_IN = ["flatbuffers", "lld", "llvmdev", "mlir", "nlohmann_json", "pybind11"]

Package = dict[str, Any]


def packages_of(libraries: Iterable[Path], toolchain: Path) -> dict[str, Package]:
    records = (json.loads(path.read_text()) for path in toolchain.glob("conda-meta/*.json"))
    installed = {package["name"]: package for package in records}
    owners = {file: name for name, package in installed.items() for file in package["files"]}
    names = {*COMPILED_IN, *(owners[f"lib/{library.name}"] for library in libraries)}
    return {name: installed[name] for name in sorted(names)}


def copy_licences(libraries: Iterable[Path], toolchain: Path, folder: Path) -> None:
    """Packages leave their texts in conda's cache."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rows = []
    for name, package in packages_of(libraries, toolchain).items():
        rows.append(f"{name} {package['version']}: {package['license']}\n")
        if (texts := Path(package["extracted_package_dir"], "info/licenses")).is_dir():
            shutil.copytree(texts, folder / name)
        else:
            print(
                f"warning: the licence of {name} is not in {texts}, so do not pass this build on; "
                f"if conda's cache was cleaned, remove {toolchain} so that it is installed again",
                file=sys.stderr,
            )
    (folder / "INDEX.txt").write_text("".join(rows))
