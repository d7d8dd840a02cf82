"""Writes TFLite files with the classes of LiteRT's schema, and compares benday with LiteRT."""

import copy
from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import benday
from support import assert_close, run_onnxruntime

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)

FLOAT_FORMS = ["float", "float16", "sparse"]
INTEGER_FORMS = ["int8", "uint8", "int16"]
"""A form is how a network holds its numbers. Besides these there are "hybrid", with int8 weights
among floats, and "-by-channel" and "-int4" after "hybrid", "int8" or "int16"."""

OPTIONS = {
    "Pool2D": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "Random": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL",
}
"""The classes of options that are not named as their operator is."""


def _options_class(operator):
    irregular = [name for name, operators in OPTIONS.items() if operator in operators.split()]
    wanted = (irregular or [operator.replace("_", "")])[0].lower() + "options"
    return next(name for name in vars(schema) if name.lower() == wanted)


def make(name, /, **fields):
    """A table of the schema."""
    table = getattr(schema, name + "T")()
    assert set(fields) <= set(vars(table)), fields
    vars(table).update(fields)
    return table


@dataclass
class Tensor:
    index: int
    table: schema.TensorT
    dtype: str
    scheme: tuple | None
    """Its scale or scales, and its zero point."""

    @property
    def name(self):
        return self.table.name


class Graph:
    """A subgraph. Its tensors of real numbers lie in about ±4, and have the form of its file."""

    def __init__(self, net):
        self.net, self.index = net, len(net.model.subgraphs)
        self.table = make("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        net.model.subgraphs.append(self.table)

    def tensor(self, shape=(), dtype=None, scheme=None, name=None, axis=0, **fields):
        """A size of -1 is open. Without a `dtype`, it has the file's form."""
        if dtype is None:
            dtype, scheme = self.net.dtype, scheme or self.net.new_scheme()
        index = len(self.table.tensors)
        table = make(
            "Tensor",
            name=f"t{self.index}_{index}" if name is None else name,
            type=getattr(schema.TensorType, dtype.upper()),
            shape=[abs(size) for size in shape],
            shapeSignature=list(shape) if -1 in shape else None,
            **fields,
        )
        if scheme:
            scales = np.ravel(scheme[0]).astype(np.float32)
            table.quantization = make(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=[scheme[1]] * len(scales),
                quantizedDimension=axis,
            )
        self.table.tensors.append(table)
        return Tensor(index, table, dtype, scheme)

    def input(self, *shape, values=None, **kind):
        """The calls of `check` pass the real `values`, or else random ones."""
        x = self.tensor(shape or np.shape(values), **kind)
        self.table.inputs.append(x.index)
        if self is self.net:
            self.net.given.append((x, values))
        return x

    def given_ints(self, values, dtype="int32"):
        """An input, where other tests have a constant."""
        return self.input(values=np.array(values, dtype), dtype=dtype)

    def output(self, *tensors):
        self.table.outputs += [y.index for y in tensors]

    def constant(self, array, dtype=None, shape=None, **kind):
        self.net.model.buffers.append(make("Buffer", data=np.frombuffer(array.tobytes(), "u1")))
        return self.tensor(
            array.shape if shape is None else shape,
            dtype or array.dtype.name,
            buffer=len(self.net.model.buffers) - 1,
            **kind,
        )

    def real_constant(self, values, scheme=None):
        scheme = scheme or self.net.new_scheme()
        return self.constant(stored(np.array(values), self.net.dtype, scheme), scheme=scheme)

    def variable(self, *shape, **kind):
        return self.tensor(shape, isVariable=True, **kind)

    def weight(self, *shape, axis=0, spread=None):
        """Random weights, whose channels lie along `axis`."""
        form = self.net.form
        values = self.net.random.standard_normal(shape).astype(np.float32)
        values *= spread or (shape[axis] / values.size) ** 0.5
        if form == "float":
            return self.constant(values)
        if form == "float16":
            return self.op("DEQUANTIZE", self.constant(values.astype(np.float16)), shape=shape)
        if form == "sparse":
            values *= self.net.random.random(shape) < 0.6
            return self.op("DENSIFY", self.sparse(values), shape=shape)
        if form == "uint8":
            scheme = np.abs(values).max() / 110, 117
            return self.constant(stored(values, "uint8", scheme), scheme=scheme)
        others = tuple(set(range(len(shape))) - {axis}) if "by-channel" in form else None
        scales = np.abs(values).max(others, keepdims=True) / (7 if "int4" in form else 127)
        integers = np.round(values / scales).astype(np.int8)
        if self.net.is_dequantized:
            return self.constant(integers * scales)
        if "int4" in form:
            return self.constant(packed(integers), "int4", shape, scheme=(scales, 0), axis=axis)
        return self.constant(integers, scheme=(scales, 0), axis=axis)

    def sparse(self, values, block=1):
        """Its last axis is compressed, in runs of `block`."""
        rows = values.reshape(-1, values.shape[-1] // block, block)
        is_kept = rows.any(-1)
        levels = [make("DimensionMetadata", denseSize=size) for size in values.shape[:-1]]
        levels.append(
            make(
                "DimensionMetadata",
                format=schema.DimensionType.SPARSE_CSR,
                arraySegmentsType=schema.SparseIndexVector.Uint16Vector,
                arraySegments=make("Uint16Vector", values=[0, *np.cumsum(is_kept.sum(1))]),
                arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
                arrayIndices=make("Uint8Vector", values=list(is_kept.nonzero()[1])),
            )
        )
        levels += [make("DimensionMetadata", denseSize=block)] * (block > 1)
        sparsity = make(
            "SparsityParameters",
            traversalOrder=list(range(len(levels))),
            blockMap=[values.ndim - 1] * (block > 1),
            dimMetadata=levels,
        )
        return self.constant(rows[is_kept], shape=values.shape, sparsity=sparsity)

    def bias(self, count, x, weights):
        values = self.net.random.uniform(-1, 1, count).astype(np.float32)
        if not x.scheme:
            return self.constant(values)
        scheme = x.scheme[0] * np.ravel(weights.scheme[0]), 0
        dtype = "int64" if x.dtype == "int16" else "int32"
        return self.constant(np.round(values / scheme[0]).astype(dtype), scheme=scheme)

    def write(self, operator, inputs, outputs, *, custom=None, intermediates=(), **options):
        """An input that is no tensor is a constant: an array, or else integers of 32 bits."""

        def index_of(x):
            if x is None or isinstance(x, Tensor):
                return -1 if x is None else x.index
            is_array = isinstance(x, np.ndarray | np.generic)
            return self.constant(x if is_array else np.array(x, np.int32)).index

        number = getattr(schema.BuiltinOperator, operator if custom is None else "CUSTOM")
        codes = self.net.model.operatorCodes
        codes.append(
            make(
                "OperatorCode",
                builtinCode=number,
                version=2 if operator == "BROADCAST_TO" else 1,
                deprecatedBuiltinCode=min(number, 127),
                customCode=None if custom is None else operator,
            )
        )
        table = make(
            "Operator",
            opcodeIndex=len(codes) - 1,
            inputs=[index_of(x) for x in inputs],
            outputs=[y.index for y in outputs],
            intermediates=[z.index for z in intermediates],
            customOptions=custom and list(custom),
        )
        if "activation" in options:
            options["fusedActivationFunction"] = options.pop("activation")
        if options:
            name = _options_class(operator)
            field = "builtinOptions" + "2" * hasattr(schema.BuiltinOptions2, name)
            setattr(table, field, make(name, **options))
            setattr(table, field + "Type", getattr(getattr(schema, "B" + field[1:]), name))
        self.table.operators.append(table)
        return outputs

    def op(self, operator, *inputs, shape=(), dtype=None, scheme=None, name=None, **options):
        """An operator with one output. LiteRT finds the shape of most by itself."""
        y = self.tensor(shape, dtype, scheme, name)
        return self.write(operator, inputs, [y], **options)[0]

    def move(self, operator, *inputs, **options):
        """The same, whose output has the type and the scale of its first input."""
        return self.op(operator, *inputs, dtype=inputs[0].dtype, scheme=inputs[0].scheme, **options)

    def like(self, x, shape=()):
        return self.tensor(shape, x.dtype, x.scheme)


class Net(Graph):
    """A file, and its first subgraph."""

    def __init__(self, form="float", *, is_dequantized=False):
        """With `is_dequantized`, it has floats where a hybrid file has integers."""
        self.model = make(
            "Model", version=3, subgraphs=[], operatorCodes=[], buffers=[make("Buffer")]
        )
        super().__init__(self)
        self.form, self.is_dequantized, self.given = form, is_dequantized, []
        self.dtype = form.split("-")[0] if form.split("-")[0] in INTEGER_FORMS else "float32"
        self.random = np.random.default_rng(0)

    def new_scheme(self):
        if self.dtype == "float32":
            return None
        reach = self.random.uniform(3, 5)
        if self.dtype == "int16":
            return reach / 2**15, 0
        return reach / 128, int(self.random.integers(-20, 20)) + 128 * (self.dtype == "uint8")

    def sign(self, key, graph, inputs, outputs):
        """Adds a signature, which gives names of its own to the tensors."""

        def listed(ports):
            return [make("TensorMap", name=n, tensorIndex=x.index) for n, x in ports.items()]

        self.model.signatureDefs = [
            *(self.model.signatureDefs or []),
            make(
                "SignatureDef",
                signatureKey=key,
                subgraphIndex=graph.index,
                inputs=listed(inputs),
                outputs=listed(outputs),
            ),
        ]

    def content(self):
        """If no outputs have been listed, they are the results that no operator reads."""
        if not self.table.outputs:
            read = {index for op in self.table.operators for index in op.inputs}
            written = [index for op in self.table.operators for index in op.outputs]
            self.table.outputs = [index for index in written if index not in read]
        return serialized(self.model)

    def save(self, path="net.tflite"):
        Path(path).write_bytes(self.content())
        return path

    def feeds(self, size=1):
        """`size` is that of the open axes."""
        feeds = {}
        for x, values in self.given:
            shape = [size if n < 0 else n for n in x.table.shapeSignature or x.table.shape]
            if values is None and x.dtype == "bool":
                values = self.random.random(shape) < 0.5
            elif values is None:
                is_plain = "int" in x.dtype and not x.scheme
                values = self.random.standard_normal(shape) * (20 if is_plain else 1.5)
            feeds[x.name] = stored(np.array(values), x.dtype, x.scheme)
        return feeds


def serialized(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def stored(values, dtype, scheme):
    if scheme:
        limits = np.iinfo(dtype)
        values = np.clip(np.round(values / scheme[0]) + scheme[1], limits.min, limits.max)
    return np.array(values).astype(dtype)


def packed(integers, bits=4):
    """Several to a byte, the first at its low end."""
    fields = np.unpackbits(integers.reshape(-1, 1).view("u1"), 1, bits, bitorder="little")
    return np.packbits(fields, bitorder="little")


class LiteRT:
    """A file in LiteRT's reference kernels, which keeps its states from call to call."""

    def __init__(self, path, kernels=OpResolverType.BUILTIN_REF, **options):
        self.interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels, **options)
        self.is_allocated = False

    def run(self, feeds):
        interpreter = self.interpreter
        ports = interpreter.get_input_details()
        for port in ports:
            if (shape := feeds[port["name"]].shape) != tuple(port["shape"]):
                interpreter.resize_tensor_input(port["index"], shape)
                self.is_allocated = False
        if not self.is_allocated:
            interpreter.allocate_tensors()
            self.is_allocated = True
        for port in ports:
            interpreter.set_tensor(port["index"], feeds[port["name"]])
        interpreter.invoke()
        return [
            np.array(interpreter.get_tensor(y["index"])) for y in interpreter.get_output_details()
        ]


class Converted:
    """What `benday.convert` makes of a file, in ONNX Runtime, with its states fed back."""

    def __init__(self, path):
        benday.convert(path, "converted.onnx")
        self.model = onnx.load("converted.onnx")
        onnx.checker.check_model(self.model, full_check=True)
        assert [opset.domain for opset in self.model.opset_import] == [""]
        self.states = {}

    def run(self, feeds):
        graph = self.model.graph
        rows = next((len(x) for x in feeds.values() if x.ndim), 1)
        for port in graph.input:
            if port.name not in feeds and port.name not in self.states:
                kind = port.type.tensor_type
                self.states[port.name] = np.zeros(
                    [axis.dim_value or rows for axis in kind.shape.dim],
                    onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type),
                )
        results = run_onnxruntime(self.model, **feeds, **self.states)
        results = dict(zip([port.name for port in graph.output], results, strict=True))
        self.states = {name: results.pop(name + "_next") for name in self.states}
        return list(results.values())


def assert_agree(ports, actual, expected, steps=1, tolerance=1e-5):
    """Quantised outputs agree within `steps`, floats within `tolerance`, and the rest exactly."""
    for port, got, wanted in zip(ports, actual, expected, strict=True):
        try:
            if port.quantization:
                np.testing.assert_allclose(1.0 * got, 1.0 * wanted, rtol=0, atol=steps, strict=True)
                assert got.dtype == wanted.dtype
            else:
                assert_close([got], [wanted], tolerance)
        except AssertionError as error:
            error.add_note(f"in output {ports.index(port)}, {port}")
            raise


def check(
    net, *, reference=None, kernels=OpResolverType.BUILTIN_REF, calls=1, sizes=(1,), **bounds
):
    """benday and the converted file give what LiteRT does for `reference`, or else the same file.

    Each of `sizes` starts a new stream of `calls`. Returns the compiled model.
    """
    path = net.save()
    reference = reference.save("reference.tflite") if reference else path
    model, converted = benday.compile(path), Converted(path)
    for size in sizes:
        stream, litert = model.stream(), LiteRT(reference, kernels)
        converted.states = {}
        for _ in range(calls):
            feeds = net.feeds(size)
            expected = litert.run(feeds)
            assert_agree(model.outputs, stream.run(feeds), expected, **bounds)
            assert_agree(model.outputs, converted.run(feeds), expected, **bounds)
    return model


def check_each_operator(path, feeds, **bounds):
    """Gives each operator of a file the tensors that it reads in LiteRT, and compares its results.

    Over a whole network, differences of rounding grow until they could hide a fault.
    """
    litert = LiteRT(path, experimental_preserve_all_tensors=True)
    litert.run(feeds)
    model = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes())
    model.signatureDefs, graph = None, model.subgraphs[0]
    graph.inputs, graph.outputs = list(graph.inputs), []
    arrays = [feeds[port["name"]] for port in litert.interpreter.get_input_details()]
    varying, stand_ins = set(graph.inputs), {}
    for op in graph.operators:
        is_varying = bool(varying & set(op.inputs))
        op.inputs = [stand_ins.get(index, index) for index in op.inputs]
        for index in op.outputs if is_varying else []:
            varying.add(index)
            # Integers without a scale may be sizes, which the compiler must be able to follow.
            tensor = graph.tensors[index]
            has_scale = tensor.quantization and tensor.quantization.scale is not None
            if has_scale or tensor.type == schema.TensorType.FLOAT32:
                arrays.append(litert.interpreter.get_tensor(index))
                stand_ins[index] = len(graph.tensors)
                graph.tensors.append(twin := copy.copy(tensor))
                twin.shape, twin.shapeSignature = arrays[-1].shape, None
                graph.inputs.append(stand_ins[index])
                graph.outputs.append(index)
    Path("apart.tflite").write_bytes(serialized(model))
    apart = benday.compile("apart.tflite")
    assert_agree(apart.outputs, apart(*arrays), arrays[len(feeds) :], **bounds)


def check_form(build, form, **options):
    """`check` on the file that `build` writes in a form.

    LiteRT rounds the activations of a hybrid operator to 8 bits and benday does not, so such a file
    is held closely to its dequantised twin, and loosely to itself.
    """
    build(net := Net(form))
    if not form.startswith("hybrid"):
        return check(net, **options)
    build(twin := Net(form, is_dequantized=True))
    model = check(net, reference=twin, **options)
    feeds = net.feeds()
    assert_close(model.run(feeds), LiteRT(net.save()).run(feeds), 0.04)
    return model
