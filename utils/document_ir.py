"""Prints docs/ir.md, from the TableGen files of the dialects and the passes."""

import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Record = dict[str, Any]

INCLUDE = Path(__file__).resolve().parent.parent / "include"
OP_FAMILIES = {
    "ElementwiseOps.td": "Elementwise ops",
    "MovementOps.td": "Ops that move data",
    "NetworkOps.td": "Layers",
    "QuantizedOps.td": "Quantised numbers",
    "ProgramOps.td": "Constants, state and control",
}
STATIONS = ["Edges", "Patterns", "Autodiff", "Fusion", "Planning", "Codegen"]
INTRODUCTION = """\
# Ops and passes

This page is generated: `utils/env python utils/document_ir.py > docs/ir.md`.
[Architecture](architecture.md) says how the passes fit together. A constraint such as (C1) is
checked by the op's verifier, and `benday-opt` takes each pass as a flag."""


def load(file: str) -> Record:
    folders = [f"-I{INCLUDE}", f"-I{Path(sys.prefix, 'include')}"]
    command = ["llvm-tblgen", "--dump-json", *folders, str(INCLUDE / "benday" / file)]
    records: Record = json.loads(subprocess.check_output(command))
    return records


def instances(records: Record, kind: str) -> list[Record]:
    """In the order in which they are written."""
    found = [records[name] for name in records["!instanceof"][kind]]
    return sorted(found, key=lambda record: int(record["!locs"][0].rpartition(":")[2]))


def prose(text: str | None) -> str:
    return textwrap.dedent(text or "").strip()


def describe_ops(records: Record, file: str) -> Iterator[str]:
    """A table of the file's ops, and then what else there is to say of each."""
    ops = [op for op in instances(records, "Op") if op["!locs"][0].startswith(file)]
    rows = ["| Op | Operands and attributes | Meaning |", "|---|---|---|"]
    for op in ops:
        arguments = ", ".join(name for _, name in op["arguments"]["args"])
        dialect = records[op["opDialect"]["def"]]["name"]
        rows.append(f"| `{dialect}.{op['opName']}` | {arguments} | {op['summary']} |")
    yield "\n".join(rows)
    for op in ops:
        if prose(op["description"]):
            yield f"**`{op['opName']}`.** {prose(op['description'])}"


def describe_dialect(records: Record, name: str) -> Iterator[str]:
    """With its attributes."""
    yield prose(records[f"{name}_Dialect"]["description"])
    for each in instances(records, "AttrDef"):
        if each["!name"].startswith(name):
            title = f"#{name.lower()}.{each['mnemonic']}"
            yield f"**`{title}`.** {each['summary']}. {prose(each['description'])}"
            fields = [(field, records[kind["def"]]) for kind, field in each["parameters"]["args"]]
            rows = [
                f"| `{field}` | {kind['summary']} |" for field, kind in fields if kind["summary"]
            ]
            if rows:
                yield "\n".join(["| Field | Meaning |", "|---|---|", *rows])


def describe_passes(records: Record) -> Iterator[str]:
    for each in instances(records, "PassBase"):
        yield f"### `--{each['argument']}`"
        yield f"{each['summary']}.\n{prose(each['description'])}".strip()
        rows = [
            "| `{argument}` | {defaultValue} | {description} |".format_map(records[option["def"]])
            for option in each["options"]
        ]
        if rows:
            yield "\n".join(["| Option | Default | Meaning |", "|---|---|---|", *rows])


def describe_pipelines() -> Iterator[str]:
    """These are not in TableGen, so `benday-opt` tells."""
    usage = subprocess.check_output(["benday-opt", "--help"], text=True)
    pipelines = usage.partition("Pass Pipelines:")[2]
    for flag, summary, rest in re.findall(r"(--benday-\S+) +- +(.*)\n((?: {8}--.*\n)*)", pipelines):
        options = ", ".join(
            f"`{name}`" for name in re.findall(r"^ +--([\w-]+)", rest, re.MULTILINE)
        )
        yield f"### `{flag}`"
        yield f"{summary}. Its options are {options}."


def page() -> str:
    dialect, plan = load("Dialect/Ops.td"), load("Planning/PlanOps.td")
    parts = [INTRODUCTION, *describe_dialect(dialect, "Benday")]
    for file, title in OP_FAMILIES.items():
        parts += [f"## {title}", *describe_ops(dialect, file)]
    parts += ["## Planned kernels", *describe_dialect(plan, "Plan"), *describe_ops(plan, "PlanOps")]
    for station in STATIONS:
        parts += [f"## Passes of {station}", *describe_passes(load(f"{station}/Passes.td"))]
    parts += ["## Pipelines", *describe_pipelines()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
