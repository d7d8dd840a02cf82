"""The operators of ai.graphcore against PyTorch and NumPy, with their gradients."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import benday
from benday import ReductionType, ScatterReduction
from support import randn

REDUCTIONS = {
    ReductionType.Mean: "mean",
    ReductionType.Sum: "sum",
    ReductionType.NoReduction: "none",
}


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def u32(*values):
    return np.array(values, np.uint32)


def build(add, inputs):
    builder = benday.Builder(opsets={"ai.onnx": 11, "ai.graphcore": 1})
    ids = [builder.addInputTensor(benday.TensorInfo(x)) for x in inputs]
    return builder, ids, listed(add(builder, ids))


def run(add, *inputs):
    builder, _, outputs = build(add, inputs)
    return benday.compile(builder.getModelProto(), outputs=outputs)(*inputs)


def op(name, *arguments, **keywords):
    return lambda builder, ids: getattr(builder.aiGraphcore, name)(ids, *arguments, **keywords)


def compare(add, reference, *inputs, atol=1e-6):
    """Checks every output, and the gradients of a random projection of the first."""
    tensors = [
        torch.tensor(x, requires_grad=True) if x.dtype.kind == "f" else torch.tensor(x.astype(int))
        for x in inputs
    ]
    expected = listed(reference(*tensors))
    projection = randn(*expected[0].shape, seed=9).astype(expected[0].detach().numpy().dtype)
    (expected[0] * torch.tensor(projection)).sum().backward()

    builder, ids, outputs = build(add, inputs)
    assert [builder.getTensorShape(y) for y in outputs] == [list(y.shape) for y in expected]
    weighted = builder.aiOnnx.mul([outputs[0], builder.aiOnnx.constant(projection)])
    loss = builder.aiGraphcore.identityloss([weighted], ReductionType.Sum)
    gradients = {id: x.grad for id, x in zip(ids, tensors, strict=True) if x.grad is not None}
    model = benday.compile(builder.getModelProto(), outputs=outputs, loss=loss, wrt=list(gradients))
    for actual, wanted in zip(model(*inputs), [*expected, *gradients.values()], strict=True):
        wanted = wanted.detach().numpy()
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=atol, strict=True)


X, Y = randn(3, 4), randn(3, 4, seed=1)
TIES = np.array([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 2.6], np.float32)

FORMULAS = {
    "gelu": (op("gelu"), lambda x: F.gelu(x, approximate="tanh"), X),
    "geluerf": (op("geluerf"), F.gelu, X),
    "swish": (op("swish"), F.silu, X),
    "expm1": (op("expm1"), torch.expm1, X * 1e-3),
    "log1p": (op("log1p"), torch.log1p, abs(X)),
    "atan2": (op("atan2"), torch.atan2, X, Y[0]),
    "fmod": (op("fmod"), torch.fmod, 5 * X, Y),
    "remainder": (op("remainder"), torch.remainder, 5 * X, Y),
    "nearbyint": (op("nearbyint"), torch.round, TIES),
    "round": (op("round"), lambda x: 0 * x + torch.tensor([-3, -2, -1, 0, 1, 2, 3, 3]), TIES),
    "scale": (op("scale", 2.5), lambda x: 2.5 * x, X),
    "scaledadd": (op("scaledadd", scale1=-0.5), lambda a, b: a - 0.5 * b, X, Y),
    "scaledadd-inputs": (
        op("scaledadd"),
        lambda a, b, s, t: s * a + t * b,
        *(X, Y, randn(), randn(seed=1)),
    ),
    "incrementmod": (op("incrementmod", 3, 2), lambda x: torch.fmod(x + 3, 2), X),
    **{name: (op(name), lambda x: x + 0, X) for name in ("nop", "printtensor", "tensorremap")},
    "slice": (op("slice", [99, -1], [1, 0], [1, 0]), lambda x: x[:-1, 1:], X),
    "subsample": (op("subsample", [2, 3]), lambda x: x[::2, ::3], X),
    "reverse": (op("reverse", [1]), lambda x: x.flip(1), X),
    "reshape": (
        lambda b, ids: b.aiGraphcore.reshape(ids[0], [0, -1, 2]),
        lambda x: x.reshape(3, 2, 2),
        X,
    ),
    "depthtospace": (
        op("depthtospace", 2, "CRD"),
        lambda x: F.pixel_shuffle(x, 2),
        randn(1, 8, 2, 3),
    ),
    "normalize_image": (
        op("normalize_image", 0.5),
        lambda x, shift, scale: F.pad((x * 0.5 - shift) * scale, (0, 1)),
        *(randn(2, 2, 3), randn(3), randn(3, seed=1)),
    ),
    "groupedgather": (
        op("groupedgather", axis=2, group_size=2),
        lambda x, i: torch.stack([x[g][:, i[g]] for g in range(2)]),
        *(randn(2, 3, 4, 2), u32([[0, 3], [3, 1]], [[2, 2], [1, 0]])),
    ),
    "dynamicslice": (
        op("dynamicslice", [2, 0], [2, 3]),
        lambda x, _: x[1:4, :, 3:5],
        *(randn(5, 2, 6), u32(3, 1)),
    ),
    "dynamicslice-like": (op("dynamicslice", [0], [1]), lambda x, *_: x[2], X, u32(2), Y[0]),
    "dynamicupdate": (
        op("dynamicupdate", [0], [1]),
        lambda x, _, v: torch.stack([x[0], v, x[2]]),
        *(X, u32(1), Y[0]),
    ),
    "dynamicadd": (
        op("dynamicadd", [0, 1], [2, 2]),
        lambda x, _, v: x + F.pad(v, (2, 0, 0, 1)),
        *(X, u32(0, 2), randn(2, 2)),
    ),
    "dynamiczero": (
        op("dynamiczero", [1], [2]),
        lambda x, _: x * torch.tensor([1, 0, 0, 1]),
        *(X, u32(1)),
    ),
    **{
        f"sequenceslice-{zero}": (
            op("sequenceslice", zero),
            lambda a, b, *_, zero=zero: torch.cat(
                [a[4:], torch.zeros(2, 2) if zero else b[1:3], a[:2]]
            ),
            *(randn(5, 2), randn(5, 2, seed=1), u32(2, 0, 1), u32(0, 9, 4), u32(3, 9, 0)),
        )
        for zero in (0, 1)
    },
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formula(name):
    compare(*FORMULAS[name])


def test_integers():
    a, b = np.array([7, -7, 12], np.int32), np.array([-3, 3, 5], np.int32)
    names = "bitwiseand", "bitwiseor", "bitwisexor", "bitwisexnor", "fmod", "remainder"

    def add(builder, ids):
        unary = op("bitwisenot"), op("incrementmod", 1, 4)
        return [op(name)(builder, ids) for name in names] + [f(builder, ids[:1]) for f in unary]

    expected = a & b, a | b, a ^ b, ~(a ^ b), np.fmod(a, b), a % b, ~a, np.fmod(a + 1, 4)
    np.testing.assert_array_equal(run(add, a, b), expected, strict=True)


def test_detach():
    compare(
        lambda b, ids: b.aiOnnx.mul([ids[0], b.aiGraphcore.detach(ids)]),
        lambda x: x * x.detach(),
        X,
    )


def test_init():
    builder = benday.Builder()
    y = builder.aiGraphcore.init([2, 3], benday.DataType.INT32, benday.InitType.Zero, "zeros")
    assert y == "zeros:0"
    (zeros,) = benday.compile(builder.getModelProto(), outputs=[y])()
    np.testing.assert_array_equal(zeros, np.zeros((2, 3), np.int32), strict=True)


def test_bytes_of_an_image_become_float16():
    image = np.arange(0, 240, 20, dtype=np.uint8).reshape(4, 3)
    shift, scale = randn(3).astype(np.float16), randn(3, seed=1).astype(np.float16)
    (y,) = run(op("normalize_image", 1 / 255), image, shift, scale)
    expected = np.pad((image / 255 - shift) * scale, [(0, 0), (0, 1)]).astype(np.float16)
    np.testing.assert_allclose(y, expected, rtol=1e-3, strict=True)


@pytest.mark.parametrize("descending", [False, True])
def test_sort(descending):
    def reference(x):
        values, indices = x.sort(dim=0, descending=descending, stable=True)
        return values, indices.int()

    compare(op("sort", 0, descending), reference, np.round(randn(9, 3)))


def test_median():
    def reference(x):
        values, indices = x.permute(1, 0, 2).flatten(1).median(1)
        return values.reshape(1, 3, 1), indices.int().reshape(1, 3, 1)

    compare(op("reducemedian", [0, -1]), reference, randn(2, 3, 4))
    value, index = run(op("reducemedian", keepdims=0), np.array([1, np.nan, 2], np.float32))
    assert (value.shape, np.isnan(value), index) == ((), True, 1)


@pytest.mark.parametrize("right", [False, True])
def test_bucketize(right):
    x, bounds = np.array([[3, 6, np.nan], [0, 9, 5]], np.float32), np.float32([1, 3, 5, 9])
    expected = torch.bucketize(torch.tensor(x), torch.tensor(bounds), right=right, out_int32=True)
    np.testing.assert_array_equal(run(op("bucketize", right), x, bounds)[0], expected, strict=True)


@pytest.mark.parametrize("has_initial", [False, True])
@pytest.mark.parametrize(
    ("how", "name"), [("Sum", "sum"), ("Max", "amax"), ("Min", "amin"), ("Mul", "prod")]
)
def test_scatterreduce(how, name, has_initial):
    def reference(x, index, initial=None):
        start = initial if has_initial else torch.full((5, 2), float(how == "Mul"))
        return start.scatter_reduce(
            0, index[:, None].expand(6, 2), x, name, include_self=has_initial
        )

    inputs = [randn(6, 2), u32(0, 3, 0, 1, 3, 0), randn(5, 2)][: 2 + has_initial]
    compare(op("scatterreduce", 5, 0, ScatterReduction[how]), reference, *inputs)


def test_scatter_without_reduction_and_with_fewer_indices():
    compare(
        op("scatterreduce", 5, reduction=ScatterReduction.NoReduction),
        lambda x, index: (
            torch.zeros(3, 5) + F.pad(torch.zeros(2, 5).scatter(1, index, x[:2, :2]), (0, 0, 0, 1))
        ),
        X,
        u32([4, 0], [1, 2]),
    )


def test_groupnormalization():
    def reference(x, scale, bias):
        groups = x.reshape(4, -1)
        inverse = torch.rsqrt(groups.var(1, unbiased=False) + 1e-5)
        return F.group_norm(x, 2, scale, bias), groups.mean(1), inverse

    compare(op("groupnormalization", 2), reference, randn(2, 6, 5), randn(6), randn(6, seed=1))


def test_strided_groups():
    def add(builder, ids):
        outputs = builder.aiGraphcore.groupnormalization(ids, 2)
        builder.addNodeAttribute("strided", 1, set(outputs))
        return outputs[0]

    def reference(x, scale, bias):
        y = F.group_norm(x[:, [0, 2, 4, 1, 3, 5]], 2)[:, [0, 3, 1, 4, 2, 5]]
        return y * scale[:, None] + bias[:, None]

    compare(add, reference, randn(2, 6, 5), randn(6), randn(6, seed=1))


@pytest.mark.parametrize("is_full", [0, 1])
def test_lstm(is_full):
    def reference(x, weights, bias, start, lengths):
        (h, c), outputs = start, []
        for step, row in enumerate(x):
            f, i, g, o = torch.cat([row, h], 1) @ weights + bias[:, None]
            cell = f.sigmoid() * c + i.sigmoid() * g.tanh()
            counts = (step < lengths)[:, None]
            h, c = torch.where(counts, o.sigmoid() * cell.tanh(), h), torch.where(counts, cell, c)
            outputs.append(h * counts)
        return torch.stack(outputs) if is_full else h, c

    inputs = randn(4, 2, 3), randn(4, 8, 5), randn(4, 5), randn(2, 2, 5), np.int32([4, 2])
    compare(op("lstm", is_full), reference, *inputs)


@pytest.mark.parametrize(("batch", "features", "hidden"), [(1, 2, 7), (3, 40, 24)])
def test_lstm_has_the_bits_of_onnx_lstm(batch, features, hidden):
    x, weights, bias = (
        randn(5, batch, features),
        randn(4, features + hidden, hidden),
        randn(4, hidden),
    )
    rows = weights[[1, 3, 0, 2]].transpose(0, 2, 1).reshape(1, 4 * hidden, -1)
    biases = np.concatenate([bias[[1, 3, 0, 2]], 0 * bias]).reshape(1, -1)
    operands = rows[..., :features].copy(), rows[..., features:].copy(), biases
    y, _, c = run(lambda b, ids: b.aiOnnx.lstm(ids, 3), x, *operands)
    for actual, expected in zip(run(op("lstm"), x, weights, bias), [y[:, 0], c[0]], strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_multiconv():
    def add(builder, ids):
        return builder.aiGraphcore.multiconv(
            [ids[:3], ids[3:]],
            dilations=[[2], []],
            inDilations=[[2], [1, 1]],
            pads=[[1, 0], [0, 1, -1, 1]],
            outPads=[[1, -1], []],
            strides=[[1], [2, 1]],
        )

    def reference(x, w, b, image, filters):
        spread = torch.stack([x, 0 * x], -1).flatten(2)[..., :-1]
        y = F.conv1d(F.pad(spread, (1, 0)), w, dilation=2, groups=2)
        return F.pad(y, (1, -1)) + b[:, None], F.conv2d(
            F.pad(image, (1, 1, 0, -1)), filters, stride=(2, 1)
        )

    inputs = randn(2, 4, 6), randn(6, 2, 3), randn(6), randn(1, 2, 6, 4), randn(3, 2, 2, 3)
    compare(add, reference, *inputs)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_losses(reduction):
    name, labels = REDUCTIONS[reduction], np.int32([3, 1, 0])
    l1 = op("l1loss", reduction=reduction, **{"lambda": 0.25})
    compare(l1, lambda x: 0.25 * F.l1_loss(x, torch.zeros(3, 4), reduction=name), X)
    compare(
        op("nllloss", reduction, ignoreIndex=1),
        lambda p, y: F.nll_loss(p.log(), y, ignore_index=1, reduction=name),
        *(abs(X), labels),
    )
    compare(
        op("nllloss", reduction, inputIsLogProbability=True),
        lambda p, y: F.nll_loss(p, y, reduction=name),
        *(X, labels.astype(np.uint32)),
    )


def test_nllloss_stays_finite():
    assert run(op("nllloss", ignoreIndex=-1), abs(X), np.int32([-1, -1, -1])) == [0]
    np.testing.assert_allclose(run(op("nllloss"), 0 * X, u32(0, 1, 2)), [-np.log(1e-7)], rtol=1e-6)


CTC = (
    randn(7, 4, 5),
    u32([1, 1, 2], [3, 99, 99], [4, 4, 4], [0, 0, 0]),
    u32(7, 5, 4, 3),
    u32(3, 1, 3, 0),
)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_ctcloss(reduction):
    def add(builder, ids):
        scores = builder.aiOnnx.logsoftmax(ids[:1], axis=2)
        return builder.aiGraphcore.ctcloss([scores, *ids[1:]], reduction, zeroInfinity=True)

    def reference(x, *rest):
        scores = x.double().log_softmax(2)
        return F.ctc_loss(
            scores, *rest, reduction=REDUCTIONS[reduction], zero_infinity=True
        ).float()

    compare(add, reference, *CTC)


def test_ctcloss_of_a_target_that_does_not_fit_is_infinite():
    (losses,) = run(op("ctcloss", ReductionType.NoReduction, outDataType="FLOAT16"), *CTC)
    assert (losses.dtype, np.isposinf(losses).tolist()) == (np.float16, [False, False, True, False])


def beam_search(frames, blank, width):
    """Each labelling's probabilities of ending in a blank and in a label."""
    beam = {(): (1.0, 0.0)}
    for frame in frames:
        grown = defaultdict(lambda: np.zeros(2))
        for (labels, (quiet, loud)), (label, p) in itertools.product(
            beam.items(), enumerate(frame)
        ):
            if label == blank:
                grown[labels][0] += (quiet + loud) * p
            elif labels[-1:] == (label,):
                grown[labels][1] += loud * p
                grown[(*labels, label)][1] += quiet * p
            else:
                grown[(*labels, label)][1] += (quiet + loud) * p
        beam = dict(sorted(grown.items(), key=lambda entry: -sum(entry[1]))[:width])
    return list(beam.items())


@pytest.mark.parametrize(("blank", "width"), [(0, 3), (2, 100)])
def test_ctcbeamsearchdecoder(blank, width):
    x, steps = torch.tensor(randn(6, 2, 4)).log_softmax(2).numpy(), u32(6, 4)
    scores, lengths, labels = run(op("ctcbeamsearchdecoder", blank, width, 3), x, steps)
    assert (lengths.dtype, labels.dtype, labels.shape) == (np.uint32, np.uint32, (2, 3, 6))
    for row, path in itertools.product(range(2), range(3)):
        best, ends = beam_search(np.exp(x[: steps[row], row]), blank, width)[path]
        assert tuple(labels[row, path, : lengths[row, path]]) == best
        np.testing.assert_allclose(scores[row, path], np.log(sum(ends)), rtol=1e-5)


def child(builder, count, body):
    inner = builder.createSubgraphBuilder()
    inner.addOutputTensor(body(inner.aiOnnx, [inner.addUntypedInputTensor() for _ in range(count)]))
    return inner


def test_call():
    def add(builder, ids):
        callee = child(builder, 1, lambda onnx, x: onnx.mul([onnx.tanh(x), ids[1]]))
        return builder.aiGraphcore.call(builder.aiGraphcore.call(ids[:1], 1, callee), 1, callee)

    compare(add, lambda x, y: (x.tanh() * y).tanh() * y, X, Y)


@pytest.mark.parametrize("batch", [1, 2])
def test_packed_data_block(batch):
    def add(builder, ids):
        gram = child(builder, 1, lambda o, x: o.matmul([*x, o.transpose(x, perm=[0, 2, 1])]))
        return builder.aiGraphcore.packedDataBlock([*ids, ids[2]], [3], 7, batch, gram)

    def reference(rows, *_):
        a, b, c = (F.pad(x @ x.T, (0, 3 - len(x))) for x in rows.split([2, 3, 1]))
        return torch.cat([c, torch.zeros(1, 3), a, b])

    compare(add, reference, randn(6, 4), u32(0, 2, 5), u32(2, 3, 1), u32(2, 4, 0))


def calling(inputs, outputs):
    def add(builder, ids):
        return builder.aiGraphcore.call(ids, outputs, child(builder, inputs, lambda o, x: o.sum(x)))

    return add


@pytest.mark.parametrize(
    ("add", "inputs", "message"),
    [
        (op("subsample", [0, 1]), [X], "stride"),
        (op("subsample", [1]), [X], "stride"),
        (op("reverse", [1, 1]), [X], "twice|repeated"),
        (op("scale", "much"), [X], "scale: .*much"),
        (op("shapeddropout", [3, 1], 1.0), [X], r"ratio should lie in \[0, 1\)"),
        (op("shapeddropout", [2]), [X], "broadcast"),
        (op("groupnormalization", 3), [X, X[0], X[0]], "4 channels do not divide into 3"),
        (op("groupnormalization", 2), [X, X[0], randn(3)], "input 2 has the shape"),
        (op("nllloss"), [X, u32(0, 1)], "need integer labels of shape"),
        (op("nllloss"), [X, u32(0, 1, 4)], "label is out of range"),
        (op("dynamicslice", [1], [2]), [X, u32(3)], "puts the box outside"),
        (op("dynamicupdate", [1], [2]), [X, u32(0), randn(2, 3)], "input 2 has the shape"),
        (op("sequenceslice"), [X, Y, u32(2), u32(2), u32(0)], "outside the 3 rows"),
        (op("scatterreduce", 2), [X[0], u32(0, 1, 2, 0)], "index is out of range"),
        (op("ctcloss"), [*CTC[:3], u32(3, 2, 3, 0)], "label is out of range"),
        (op("copyvarupdate"), [X, Y], "make it an initializer"),
        (calling(2, 1), [X], "input"),
        (calling(1, 2), [X], "outputs"),
    ],
)
def test_refusal(add, inputs, message):
    with pytest.raises(benday.Error, match=message):
        run(add, *inputs)
