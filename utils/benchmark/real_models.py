"""Real model files with reference outputs, which are kept outside the repository."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SHARED = Path(
    os.environ.get("BENDAY_SHARED") or Path(__file__).resolve().parents[3] / "shared"
).absolute()


@dataclass
class RealModel:
    path: Path
    inputs: dict[str, np.ndarray]
    outputs: list[np.ndarray]


def _index() -> dict[str, dict]:
    index = SHARED / "models" / "index.json"
    entries = json.loads(index.read_text()) if index.exists() else []
    return {entry["name"]: entry for entry in entries}


def names(format: str = "onnx") -> list[str]:
    """Empty where the shared folder is absent."""
    return [name for name, entry in _index().items() if entry["format"] == format]


def load(name: str) -> RealModel:
    entry = _index()[name]
    with np.load(SHARED / "models" / f"{name}.npz") as arrays:
        return RealModel(
            SHARED / "models" / entry["file"],
            {tensor: arrays[f"in{i}"] for i, tensor in enumerate(entry["inputs"])},
            [arrays[f"out{i}"] for i in range(len(arrays) - len(entry["inputs"]))],
        )
