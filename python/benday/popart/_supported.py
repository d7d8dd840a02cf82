"""Which operators benday supports, in the form in which PopART lists them."""

import functools
from dataclasses import dataclass, field

from .. import _native
from .._data_type import DataType
from .._native import InputSchema, OperatorSchema

_GRAPHCORE_TYPES = """
    Atan2 BatchNormalization BitwiseAnd BitwiseNot BitwiseOr BitwiseXnor BitwiseXor Bucketize Call
    CopyVarUpdate Ctc CtcBeamSearchDecoder DepthToSpace Detach DynamicAdd DynamicSlice DynamicUpdate
    DynamicZero Expm1 Fmod Gelu GeluErf GroupNormalization GroupedGather IdentityLoss IncrementMod
    Init L1 LSTM Log1p MultiConv NearbyInt Nll Nop NormalizeImage PackedDataBlock PrintTensor
    ReduceMedian Remainder Reshape Reverse Round Scale ScaledAdd ScatterReduce SequenceSlice
    ShapedDropout Slice Sort Subsample Swish TensorRemap
"""
_POPART_TYPES = {"matmul": "MatMul", "broadcast": "Expand", "select": "Where", "rem": "Fmod"}
_ABSENT_TYPES = {"UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"}


def popart_type(op: str) -> str:
    """The name of an op of benday's dialect, as PopART would spell it."""
    return _POPART_TYPES.get(op) or op.title().replace("_", "")


@dataclass(frozen=True, order=True)
class OperatorIdentifier:
    """An operator, as it is from opset `version` until it next changes."""

    domain: str
    type: str
    version: int


@dataclass(frozen=True)
class OperandDefinition:
    name: str
    supportedTensors: list[DataType]


@dataclass(frozen=True)
class AttributeDefinition:
    supportedValuesRegex: str = ".*"


@dataclass(frozen=True)
class OpDefinition:
    """An operator's operands and attributes. Only ONNX's own operators have a schema to fill it."""

    inputs: list[OperandDefinition] = field(default_factory=list)
    outputs: list[OperandDefinition] = field(default_factory=list)
    attributes: dict[str, AttributeDefinition] = field(default_factory=dict)


def _operand(schema: InputSchema) -> OperandDefinition:
    types = [t for t in DataType if f"tensor({t.name.lower()})" in schema.types]
    return OperandDefinition(schema.name, [t for t in types if t.name not in _ABSENT_TYPES])


def _definition(schema: OperatorSchema) -> OpDefinition:
    return OpDefinition(
        [_operand(operand) for operand in schema.inputs],
        [_operand(operand) for operand in schema.outputs],
        {attribute.name: AttributeDefinition() for attribute in schema.attributes},
    )


@functools.cache
def _supported_schemas() -> dict[OperatorIdentifier, OperatorSchema]:
    return {
        OperatorIdentifier("ai.onnx", schema.type, schema.version): schema
        for opset in range(6, _native.newest_opset() + 1)
        for schema in _native.operator_schemas(opset)
        if _native.is_supported("", schema.type, opset)
    }


def getSupportedOperationsDefinition(
    includeInternal: bool,
) -> dict[OperatorIdentifier, OpDefinition]:
    """The supported operators, with their operands and attributes."""
    definitions = {id: _definition(schema) for id, schema in _supported_schemas().items()}
    for type in _GRAPHCORE_TYPES.split():
        if _native.is_supported("ai.graphcore", type, 1):
            definitions[OperatorIdentifier("ai.graphcore", type, 1)] = OpDefinition()
    for op in _native.dialect_operations() if includeInternal else ():
        definitions[OperatorIdentifier("benday", popart_type(op), 1)] = OpDefinition()
    return definitions


def getSupportedOperations(includeInternal: bool) -> list[OperatorIdentifier]:
    """The operators that a model may use and, if asked for, the ops that they are expanded into."""
    return sorted(getSupportedOperationsDefinition(includeInternal))
