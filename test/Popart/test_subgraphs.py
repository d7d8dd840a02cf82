import numpy as np
import pytest
import torch

import benday as popart
from support import assert_close, randn, run_onnxruntime

GRADIENT = popart.reservedGradientPrefix()
A, B = randn(2, 3), randn(2, 3, seed=1)


def finish(builder, outputs, shapes):
    assert [builder.getTensorShape(id) for id in outputs] == shapes
    for id in outputs:
        builder.addOutputTensor(id)
    return outputs


def test_ids_are_distinct_from_those_of_ancestors_and_descendants():
    builder = popart.Builder()
    first, second = builder.createSubgraphBuilder(), builder.createSubgraphBuilder()
    assert builder.addInputTensor("FLOAT", [1]) == "input"
    assert first.addUntypedInputTensor() == second.addUntypedInputTensor() == "input/1"
    assert builder.addInputTensor("FLOAT", [1]) == "input/2"
    with pytest.raises(popart.popart_exception, match='no tensor "input/1"'):
        builder.aiOnnx.neg(["input/1"])
    with pytest.raises(popart.popart_exception, match="only a subgraph"):
        builder.addUntypedInputTensor()
    with pytest.raises(popart.popart_exception, match='no tensor "nothing"'):
        first.addInputTensorFromParentGraph("nothing")


@pytest.mark.parametrize("condition", [True, False])
def test_if(op_tester, condition):
    def build(builder):
        a, b, flag = map(builder.addInputTensor, (A, B, np.array(condition)))
        product, unchanged = builder.createSubgraphBuilder(), builder.createSubgraphBuilder()
        product.addInputTensorFromParentGraph(a)
        product.addOutputTensor(product.aiOnnx.mul([a, b]))
        unchanged.addOutputTensor(a)
        outputs = builder.aiOnnx.logical_if([flag], 1, unchanged, product)
        return [*finish(builder, outputs, [[2, 3]]), GRADIENT + a]

    y, slope = (A * B, B) if condition else (A, np.ones_like(A))
    op_tester.run(build, lambda _: [y, slope / 6], "train")
    op_tester.run(lambda builder: build(builder)[:1], lambda _: [y])
    assert_close(run_onnxruntime(op_tester.model, **op_tester.feeds), [y])


def test_a_branch_without_operators_leaves_the_opset_open():
    builder = popart.Builder()
    builder.createSubgraphBuilder().addOutputTensor(builder.addInputTensor("FLOAT", [1]))
    assert builder.aiOnnxOpset11.version == builder.aiOnnx.version == 11


def test_loop_with_untyped_inputs(op_tester):
    def build(builder):
        a, b = map(builder.addInputTensor, (A, B))
        body = builder.createSubgraphBuilder()
        body.addInputTensor("INT64", [])
        body.addOutputTensor(body.addInputTensor("BOOL", []))
        state = body.aiOnnx.mul([body.addUntypedInputTensor(a), b])
        body.addOutputTensor(state)
        body.addOutputTensor(body.aiOnnx.neg([state]))
        trips, go = builder.aiOnnx.constant(np.int32(3)), builder.aiOnnx.constant(np.array(True))
        outputs = builder.aiOnnx.loop([trips, go, a], 2, body)
        return [*finish(builder, outputs, [[2, 3], [3, 2, 3]]), GRADIENT + b]

    history = np.stack([-A * B**n for n in (1, 2, 3)])
    op_tester.run(build, lambda _: [A * B**3, history, A * B**2 / 2], "train")


def test_scan(op_tester):
    def build(builder):
        start, rows = builder.addInputTensor(B[0]), builder.addInputTensor(A)
        body = builder.createSubgraphBuilder()
        total = body.aiOnnx.add([body.addUntypedInputTensor(), body.addUntypedInputTensor()])
        body.addOutputTensor(total)
        body.addOutputTensor(body.aiOnnx.identity([total]))
        return finish(builder, builder.aiOnnx.scan([start, rows], 2, body, 1), [[3], [2, 3]])

    totals = np.cumsum([B[0], *A], 0)[1:]
    op_tester.run(build, lambda _: [totals[-1], totals])
    assert_close(run_onnxruntime(op_tester.model, **op_tester.feeds), [totals[-1], totals])


def test_a_callee_that_calls_its_sibling(op_tester):
    def build(builder):
        a, w = builder.addInputTensor(A), builder.addInitializedInputTensor(B)
        inner, outer = builder.createSubgraphBuilder(), builder.createSubgraphBuilder()
        inner.addOutputTensor(inner.aiOnnx.mul([inner.addUntypedInputTensor(), w]))
        outer.addInputTensorFromParentGraph(a)
        square = outer.aiOnnx.mul([a, a])
        (scaled,) = outer.aiGraphcore.call([square], 1, inner)
        outer.addOutputTensor(outer.aiOnnx.add([scaled, square]))
        outputs = builder.aiGraphcore.call([builder.aiOnnx.sin([a])], 1, outer)
        return [*finish(builder, outputs, [[2, 3]]), GRADIENT + a, w]

    def reference(_):
        a, w = torch.tensor(A, requires_grad=True), torch.tensor(B, requires_grad=True)
        y = a.sin() ** 2 * (w + 1)
        y.mean().backward()
        return [y, a.grad, w - 0.01 * w.grad]

    op_tester.atol = 1e-6
    op_tester.run(build, reference, "train")


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 1), (0, 1), (1, 2)])
def test_a_call_with_the_wrong_counts_is_refused(inputs, outputs):
    builder = popart.Builder()
    callee = builder.createSubgraphBuilder()
    callee.addOutputTensor(callee.aiOnnx.neg([callee.addUntypedInputTensor()]))
    x = builder.addInputTensor("FLOAT", [2])
    with pytest.raises(popart.popart_exception, match="Call:0"):
        builder.aiGraphcore.call([x] * inputs, outputs, callee)
