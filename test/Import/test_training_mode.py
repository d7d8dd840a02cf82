"""Operators that differ in training, draw random numbers, or keep something between calls."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import benday
from support import parse, randn

COUNT = 40_000


def in_opset(version, graph, **weights):
    model = parse(graph, **weights)
    model.opset_import[0].version = version
    model.opset_import.add(domain="ai.graphcore", version=1)
    return model


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def assert_share(mask, share):
    """Within five standard deviations."""
    assert abs(np.mean(mask) - share) < 5 * np.sqrt(share * (1 - share) / np.size(mask))


OPERANDS = "(x, scale, bias, mean, var)"
NORMS = {
    "old": (9, f"y, a, b, c, d = BatchNormalization<momentum = 0.75>{OPERANDS}"),
    "new": (15, f"y, a, b = BatchNormalization<momentum = 0.75, training_mode = 1>{OPERANDS}"),
    "unbiased": (9, f"y, a, b, c, d = ai.graphcore.BatchNormalization<momentum = 0.75>{OPERANDS}"),
    "called": (
        9,
        """y = ai.graphcore.Call(x, mean) <callee = f (float[4,3,2] z, float[3] m) => (r) {
            r, a, b, c, d = BatchNormalization<momentum = 0.75>(z, scale, bias, m, var) }>""",
    ),
}


@pytest.mark.parametrize("kind", NORMS)
def test_batch_normalization_keeps_its_statistics(kind):
    start = {
        "scale": randn(3),
        "bias": randn(3, seed=1),
        "mean": randn(3, seed=2),
        "var": abs(randn(3)),
    }
    version, node = NORMS[kind]
    source = in_opset(version, f"g (float[4,3,2] x) => (float[4,3,2] y) {{ {node} }}", **start)
    trainer = benday.trainer(source, loss="mse", optimizer=benday.ConstSGD(0.1, weight_decay=0.5))
    scale, bias = (torch.tensor(start[name], requires_grad=True) for name in ("scale", "bias"))
    optimizer = torch.optim.SGD([scale, bias], 0.1, weight_decay=0.5)
    mean, var = start["mean"], start["var"]
    for step in range(3):
        x, target = randn(4, 3, 2, seed=step), randn(4, 3, 2, seed=9)
        y = F.batch_norm(torch.tensor(x), None, None, scale, bias, training=True)
        optimizer.zero_grad()
        F.mse_loss(y, torch.tensor(target)).backward()
        optimizer.step()
        mean = 0.75 * mean + 0.25 * x.mean((0, 2))
        var = 0.75 * var + 0.25 * x.var((0, 2), ddof=int(kind == "unbiased"))
        assert_near(trainer(x, target)[1], y.detach())
    for name, expected in zip(start, [scale.detach(), bias.detach(), mean, var], strict=True):
        assert_near(trainer.weights[name], expected)

    # Outside a training step nothing is written.
    stream = benday.compile(source, outputs=["y", "mean"]).stream()
    stream(x)
    assert_near(stream(x)[1], start["mean"])


def test_copy_reaches_later_calls_even_if_its_output_is_unused():
    graph = "g (float[3] x) => (float[3] y) { y = Add(w, x) z = ai.graphcore.CopyVarUpdate(w, y) }"
    stream, x = benday.compile(in_opset(11, graph, w=randn(3))).stream(), randn(3, seed=1)
    for count in 1, 2, 3:
        assert_near(stream(x)[0], randn(3) + count * x)


@pytest.mark.parametrize(
    ("version", "node"),
    [
        (7, "y, mask = Dropout<ratio = 0.25>(z)"),
        (10, "y, mask = Dropout<ratio = 0.25>(z)"),
        (10, "y = ai.graphcore.ShapedDropout<ratio = 0.25, shape = [200, 200]>(z)"),
    ],
)
def test_dropout_drops_only_in_a_training_step(version, node):
    graph = f"""g (float[200,200] x) => (float[200,200] y) {{
        z = Mul(x, w) {node} loss = ReduceSum<keepdims = 0>(y) }}"""
    x = 1 + abs(randn(200, 200))
    source = in_opset(version, graph, w=np.ones_like(x))
    assert_near(benday.compile(source)(x)[0], x)

    trainer = benday.trainer(source, loss="loss", optimizer=benday.ConstSGD(2**-4))
    (y,) = trainer(x)
    kept = y != 0
    assert_share(kept, 0.75)
    assert_near(y, x * kept / 0.75)
    assert_near(trainer.weights["w"], 1 - 2**-4 * y)
    assert_share((trainer(x)[0] != 0) & kept, 0.75**2)


def test_shaped_dropout_broadcasts_its_mask():
    graph = """g (float[3,500] x) => (float[3,500] y) {
        z = Mul(x, w)
        y = ai.graphcore.ShapedDropout<shape = [500]>(z) loss = ReduceSum<keepdims = 0>(y) }"""
    source = in_opset(11, graph, w=np.ones(500, np.float32))
    trainer = benday.trainer(source, loss="loss", optimizer=benday.ConstSGD(1))
    (y,) = trainer(np.ones((3, 500), np.float32))
    assert set(y.ravel()) == {0, 2}
    assert (y == y[0]).all()


def test_dropout_follows_its_inputs():
    graph = """g (float[n,100] x, float r, bool on) => (float[n,100] y, bool[n,100] mask) {
        y, mask = Dropout(x, r, on) }"""
    stream = benday.compile(parse(graph), shapes={"x": ("rows:512", 100)}).stream()
    x = randn(400, 100)
    y, mask = stream(x, np.float32(0.9), np.True_)
    assert_share(mask, 0.1)
    assert_share(mask[1:] & mask[:-1], 0.01)
    assert_near(y, x * mask * 10)
    y, mask = stream(x, np.float32(0.9), np.False_)
    assert mask.all()
    assert (y == x).all()
    with pytest.raises(benday.Error, match=r"ratio should lie in \[0, 1\)"):
        stream(x, np.float32(1), np.True_)


@pytest.mark.parametrize("ratio", [-0.1, 1.0])
def test_constant_ratio_out_of_range_is_refused(ratio):
    source = in_opset(10, f"g (float[2] x) => (float[2] y) {{ y = Dropout<ratio = {ratio}>(x) }}")
    with pytest.raises(benday.Error, match=r"ratio should lie in \[0, 1\)"):
        benday.compile(source)(randn(2))


def test_each_step_of_a_loop_draws_anew_and_its_gradient_sees_the_same():
    graph = """g (float[4,5000] x) => (float[4,5000] y) {
        half = Constant<value_float = 0.5>() on = Constant<value = bool {1}>()
        y = Scan<num_scan_inputs = 1, body = b (float[5000] row) => (float[5000] kept) {
            kept = Dropout(row, half, on) }>(x)
        loss = ReduceSum<keepdims = 0>(y) }"""
    y, gradient = benday.compile(parse(graph), loss="loss", wrt=["x"])(
        np.ones((4, 5000), np.float32)
    )
    assert_share(y[1:] == y[:-1], 0.5)
    np.testing.assert_array_equal(gradient, y)


def test_distributions():
    graph = f"""g (double[{COUNT}] p, float[2,3] scores)
        => (float[n] u, double[n] v, float[n] z, double[n] b, int32[2,n] m) {{
        u = RandomUniform<shape = [{COUNT}], low = -1.0, high = 3.0>() v = RandomUniformLike(p)
        z = RandomNormal<shape = [{COUNT}], mean = 2.0, scale = 3.0>()
        b = Bernoulli(p) m = Multinomial<sample_size = {COUNT}>(scores) }}"""
    shares = np.float32([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2]])
    u, v, z, b, m = benday.compile(parse(graph))(np.full(COUNT, 0.3), np.log(shares) + 5)
    assert [x.dtype for x in (u, v, z, b, m)] == [
        "float32",
        "float64",
        "float32",
        "float64",
        "int32",
    ]
    assert -1 <= u.min() < u.max() <= 3
    for quantile in 0.02, 0.3, 0.5, 0.9:
        assert_share(u < 4 * quantile - 1, quantile)
        assert_share((u < 1) & (v < quantile), quantile / 2)
        assert_share(z < 2 + 3 * torch.special.ndtri(torch.tensor(quantile)).item(), quantile)
    assert_share(b, 0.3)
    for row, label in np.ndindex(2, 3):
        assert_share(m[row] == label, shares[row, label])


def test_draws_follow_from_the_seed_and_the_count_of_calls():
    graph = """g (float[64] x) => (float[64] a, float[64] b, float[64] c) {
        a = RandomNormalLike<seed = 1.0>(x) b = RandomNormalLike<seed = 1.0>(x)
        c = RandomNormalLike(x) }"""
    model, x = benday.compile(parse(graph)), randn(64)
    stream = model.stream()
    (a, b, c), later = stream(x), stream(x)
    assert (a == b).all()
    assert len({*a, *c, *later[0], *later[2]}) == 4 * 64
    assert (model.stream()(x)[2] == c).all()
    assert (benday.compile(parse(graph), outputs=["c"]).stream()(x)[0] == c).all()


def test_a_random_number_may_decide_a_size_but_not_an_axis():
    graph = """g (float[1] x) => (y) { u = RandomUniform<shape = [1], high = 9.0>()
        size = Cast<to = 7>(u) y = Expand(x, size) }"""
    model = benday.compile(parse(graph))
    assert {len(model(randn(1))[0]) for _ in range(200)} == set(range(9))
    graph = graph.replace("Expand", "Unsqueeze")
    with pytest.raises(benday.Error, match="changes from one call to the next"):
        benday.compile(parse(graph))(randn(1))
