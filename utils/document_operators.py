"""Prints docs/operators.md, from the importer's table and ONNX's schemas."""

import textwrap
from collections.abc import Iterable

from onnx import defs

from benday import _native

INTRODUCTION = """\
# ONNX operators

This page is generated: `utils/env python utils/document_operators.py > docs/operators.md`.
[ONNX models](onnx.md) covers element types, control flow and shapes that depend on data, and
[Coming from PopART](popart.md) the domain `ai.graphcore`.

An operator is read from the opset given up to the newest. A star marks one that expands through
ONNX's own function body. *Gradient* says whether one passes from its float outputs to its float
inputs; it is blank for an operator that lacks either.
"""
OLDEST_OPSET = 6
ENTRIES = _native.imported_operators()
SCHEMAS = sorted(
    (
        schema
        for schema in defs.get_all_schemas()
        if schema.domain.startswith("ai.onnx") or not schema.domain
    ),
    key=lambda schema: schema.name,
)


def takes_floats(schema: defs.OpSchema, operands: Iterable[defs.OpSchema.FormalParameter]) -> bool:
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    types = (t for operand in operands for t in allowed.get(operand.type_str, [operand.type_str]))
    return any("tensor(float)" in t for t in types)


def has_gradient(schema: defs.OpSchema) -> bool | None:
    if not (takes_floats(schema, schema.inputs) and takes_floats(schema, schema.outputs)):
        return None
    return ENTRIES.get(table_name(schema), (0, True))[1]


def table_name(schema: defs.OpSchema) -> str:
    return f"{schema.domain}.{schema.name}" if schema.domain else schema.name


def first_opset(schema: defs.OpSchema) -> int | None:
    """The oldest opset from which on every version of the operator is read."""
    first = None
    oldest = 1 if schema.domain else OLDEST_OPSET
    for opset in range(max(schema.since_version, oldest), oldest - 1, -1):
        if not defs.has(schema.name, opset, schema.domain):
            break
        if not _native.is_supported(schema.domain, schema.name, opset):
            break
        first = opset
    return first


def section(domain: str) -> str:
    lines = [
        f"## {domain or 'ai.onnx'}",
        "",
        "| Operator | From opset | Gradient |",
        "|---|--:|---|",
    ]
    refused = []
    for schema in SCHEMAS:
        if schema.domain != domain:
            continue
        if (opset := first_opset(schema)) is None:
            refused.append(schema.name)
            continue
        star = "" if table_name(schema) in ENTRIES else "\\*"
        gradient = {True: "yes", False: "no", None: ""}[has_gradient(schema)]
        lines.append(f"| {schema.name}{star} | {opset} | {gradient} |")
    return "\n".join(lines + (["", f"Refused: {', '.join(refused)}."] if refused else [])) + "\n"


def onnxruntime_section() -> str:
    domain = "com.microsoft"
    names = [name.removeprefix(f"{domain}.") for name in ENTRIES if name.startswith(domain)]
    lead = "[ONNX models](onnx.md#onnx-runtimes-operators) has the limits of these."
    return f"## {domain}\n\n{lead}\n\n{textwrap.fill(', '.join(names), 120)}.\n"


def experimental_section() -> str:
    standard = {schema.name for schema in SCHEMAS} | {"SimplifiedLayerNormalization"}
    names = [name for name in ENTRIES if "." not in name and name not in standard]
    lead = "Old converters wrote these operators, which ONNX has since dropped."
    return f"## Experimental\n\n{lead}\n\n{textwrap.fill(', '.join(names), 120)}.\n"


def page() -> str:
    sections = map(section, sorted({each.domain for each in SCHEMAS}))
    return "\n".join([INTRODUCTION, *sections, experimental_section(), onnxruntime_section()])


if __name__ == "__main__":
    print(page(), end="")
