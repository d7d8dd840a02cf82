"""TFLite's recurrent operators, variables, loops and branches, against LiteRT."""

import numpy as np
import pytest

import benday
from support import assert_close, execute, run_c
from tflite_files import NONE, RELU, TANH, Graph, LiteRT, Net, check, check_form, make, schema

# LiteRT's integer norm is right only for a power of two of units.
BATCH, STEPS, FEATURES, UNITS = 2, 4, 5, 8
INTEGER_LSTM_STEPS = 3


def lstm_weights(net, x, *, is_coupled=False, has_peepholes=False, projection=0, has_norms=False):
    """The 17 weights of a direction, its two states, and the weights of its norms."""

    def gates(make):
        return [None if is_coupled else make(), make(), make(), make()]

    def vector(spread):
        if not x.scheme:
            return net.constant(spread * net.random.uniform(0.5, 1.5, UNITS).astype(np.float32))
        integers = net.random.integers(10_000, 30_000, UNITS, np.int16)
        return net.constant(integers, scheme=(spread / 20_000, 0))

    width = projection or UNITS
    weights = gates(lambda: net.weight(UNITS, FEATURES)) + gates(lambda: net.weight(UNITS, width))
    if net.form == "hybrid":
        peepholes = gates(lambda: net.weight(UNITS, spread=0.5))
    else:
        peepholes = gates(lambda: vector(0.5))
    peepholes = [peepholes[0], peepholes[1], peepholes[3]] if has_peepholes else [None] * 3
    norms = gates(lambda: vector(1)) if has_norms else [None] * 4
    if has_norms and x.scheme:
        scheme = norms[1].scheme[0] / 1024, 0
        biases = gates(
            lambda: net.constant(
                (net.random.uniform(-1, 1, UNITS) / scheme[0]).astype(np.int32), scheme=scheme
            )
        )
    else:
        biases = [gate and net.bias(UNITS, x, gate) for gate in weights[:4]]
    projecting = [None, None]
    if projection:
        projecting[0] = net.weight(projection, UNITS)
        projecting[1] = net.bias(projection, hidden(net), projecting[0])
    h = net.variable(
        BATCH, width, scheme=x.scheme and ((1 / 64, 5) if projection else (1 / 128, 0))
    )
    cell = {"dtype": "int16", "scheme": (2**-12, 0)} if x.scheme else {}
    return weights + peepholes + biases + projecting, [h, net.variable(BATCH, UNITS, **cell)], norms


def hidden(net):
    """Before the projection. Without one, a converter may still give it a scale of its own."""
    return net.tensor([0], scheme=net.new_scheme() and (1 / 150, 20))


def lstm(net, operator, shape, cell, **options):
    x = net.input(*shape)
    weights, states, norms = lstm_weights(net, x, **cell)
    intermediates = []
    if x.scheme:
        intermediates = [net.tensor([0], "int16", (2**-11, 0)) for _ in range(4)] + [hidden(net)]
    inputs = [x, *weights, *states, *norms]
    options = {"activation": TANH, "intermediates": intermediates} | options
    return net.write(operator, inputs, [net.like(states[0])], **options)[0]


CELLS = {
    "plain": {},
    "coupled": {"is_coupled": True, "has_peepholes": True},
    "full": {"has_peepholes": True, "projection": 3, "has_norms": True},
}


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("form", ["float", "int8"])
def test_sequence_lstm(form, cell):
    net = Net(form)
    clips = {"cellClip": 0.9, "projClip": 0.7} if form == "float" and cell == "full" else {}
    shape = (STEPS, BATCH, FEATURES) if cell == "coupled" else (BATCH, STEPS, FEATURES)
    options = {"timeMajor": cell == "coupled"} | clips
    lstm(net, "UNIDIRECTIONAL_SEQUENCE_LSTM", shape, CELLS[cell], **options)
    check(net, calls=3, steps=INTEGER_LSTM_STEPS)


def test_an_lstm_with_16_bit_activations():
    """Only TFLite Micro has this kernel, so LiteRT runs the same layer in floats."""
    net = Net("int16")
    lstm(net, "UNIDIRECTIONAL_SEQUENCE_LSTM", (BATCH, STEPS, FEATURES), {}, timeMajor=False)
    for tensor in net.table.tensors:
        if tensor.type == schema.TensorType.INT16 and tensor.quantization.scale[0] > 2**-8:
            tensor.quantization = make("QuantizationParameters", scale=[2**-15], zeroPoint=[0])
    model, feeds = benday.compile(net.save()), net.feeds()
    real = {x.name: feeds[x.name] * np.float32(x.quantization.scale) for x in model.inputs}

    names = {getattr(schema.TensorType, n.upper()): n for n in ("int8", "int16", "int64")}
    for tensor in net.table.tensors:
        if (buffer := net.model.buffers[tensor.buffer]).data is not None:
            values = buffer.data.view(names[tensor.type]) * tensor.quantization.scale
            buffer.data = values.astype(np.float32).view(np.uint8)
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    (expected,) = LiteRT(net.save()).run(real)
    # The cell is rounded to steps of 2**-12.
    np.testing.assert_allclose(model.run(feeds)[0] * 2.0**-15, expected, rtol=0, atol=2**-11)


@pytest.mark.parametrize("form", ["float", "hybrid"])
def test_one_step_of_an_lstm(form):
    def build(net):
        lstm(net, "LSTM", (BATCH, FEATURES), CELLS["coupled"], activation=RELU)

    check_form(build, form, calls=3)


@pytest.mark.parametrize("is_merged", [False, True])
def test_bidirectional_lstm(is_merged):
    net = Net()
    # With merged outputs and the batch first, LiteRT misplaces the states of later rows.
    axes = (STEPS, BATCH) if is_merged else (BATCH, STEPS)
    x = net.input(*axes, FEATURES)
    (forward, first, _), (backward, second, _) = (lstm_weights(net, x) for _ in range(2))
    auxiliary = [None] * 9
    if is_merged:
        auxiliary = [net.input(*axes, 3), *(net.weight(UNITS, 3) for _ in range(8))]
    net.write(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        [x, *forward, *backward, *first, *second, *auxiliary],
        [net.tensor() for _ in range(2 - is_merged)],
        activation=TANH,
        timeMajor=is_merged,
        mergeOutputs=is_merged,
    )
    check(net, calls=2)


def rnn_inputs(net, x):
    weights = [net.weight(UNITS, FEATURES), net.weight(UNITS, UNITS), net.bias(UNITS, x, None)]
    return [*weights, net.variable(BATCH, UNITS)]


@pytest.mark.parametrize("form", ["float", "hybrid"])
def test_rnns(form):
    def build(net):
        step, x = net.input(BATCH, FEATURES), net.input(BATCH, STEPS, FEATURES)
        net.op("RNN", step, *rnn_inputs(net, x), activation=RELU)
        net.op("UNIDIRECTIONAL_SEQUENCE_RNN", x, *rnn_inputs(net, x), activation=TANH)
        both = [*rnn_inputs(net, x), *rnn_inputs(net, x), None, None, None]
        net.op("BIDIRECTIONAL_SEQUENCE_RNN", x, *both, activation=TANH, mergeOutputs=True)

    check_form(build, form, calls=3)


@pytest.mark.parametrize("form", ["float", "hybrid", "int8"])
def test_svdf(form):
    def build(net):
        x, memory, rank = net.input(BATCH, FEATURES), 4, 2
        if x.scheme:
            integers = net.random.integers(-30_000, 30_000, (UNITS * rank, memory), np.int16)
            times = net.constant(integers, scheme=(2**-16, 0))
            state = net.variable(BATCH, memory * UNITS * rank, dtype="int16", scheme=(0.004, 0))
            values = net.random.uniform(-1, 1, UNITS) / (0.004 * 2**-16)
            bias = net.constant(values.astype(np.int32), scheme=(0.004 * 2**-16, 0))
        else:
            times = net.weight(UNITS * rank, memory)
            state, bias = net.variable(BATCH, memory * UNITS * rank), net.bias(UNITS, x, None)
        features = net.weight(UNITS * rank, FEATURES)
        net.op("SVDF", x, features, times, bias, state, rank=rank, activation=RELU)

    check_form(build, form, calls=6)


def test_a_state_has_a_row_for_each_of_an_open_batch():
    def build(rows):
        net = Net()
        lstm(net, "UNIDIRECTIONAL_SEQUENCE_LSTM", (rows, STEPS, FEATURES), {}, timeMajor=False)
        return net

    check(build(-1), reference=build(BATCH), sizes=[BATCH], calls=2)


def test_a_recurrent_layer_takes_any_count_of_steps():
    net = Net()
    lstm(net, "UNIDIRECTIONAL_SEQUENCE_LSTM", (BATCH, -1, FEATURES), {}, timeMajor=False)
    check(net, sizes=[1, 7], calls=2)


def handle(graph, name="history"):
    return graph.op("VAR_HANDLE", dtype="resource", container="", sharedName=name)


def assign(graph, value, name="history"):
    graph.write("ASSIGN_VARIABLE", [handle(graph, name), value], [])


def delay_line(form):
    """It gives its latest five steps, of which the first three have been set by CALL_ONCE."""
    net = Net(form)
    x, start = net.input(1, 2, 3), Graph(net)
    assign(start, start.real_constant(net.random.standard_normal((1, 3, 3)), x.scheme))
    net.write("CALL_ONCE", [], [], initSubgraphIndex=start.index)
    old = net.op("READ_VARIABLE", handle(net), shape=(1, 3, 3), scheme=x.scheme)
    whole = net.move("CONCATENATION", old, x, axis=1)
    assign(net, net.move("SLICE", whole, [0, 2, 0], [1, 3, 3], shape=(1, 3, 3)))
    net.output(whole)
    return net


@pytest.mark.parametrize("form", ["float", "int8"])
def test_resource_variables(form):
    check(delay_line(form), calls=3, steps=0)


def test_a_variable_is_state_like_any_other():
    net = delay_line("int8")
    model, feeds = benday.compile(net.save()), net.feeds()
    litert, stream = LiteRT("net.tflite"), model.stream()
    first, second = litert.run(feeds), litert.run(feeds)
    assert_close(stream.run(feeds), first)
    assert list(stream.state) == ["history"]
    assert_close([stream.state["history"]], [first[0][:, 2:]])
    (other := model.stream()).set_state(stream.state)
    assert_close(other.run(feeds), second)
    stream.reset()
    assert_close(stream.run(feeds), first)


def test_a_context_in_c_carries_the_variables():
    net = delay_line("float")
    execute("benday", "compile", net.save(), "-o", "net.o")
    printed = run_c(
        r"""#include "net.h"
        #include <stdio.h>
        static char context[NET_CONTEXT_BYTES] __attribute__((aligned(64)));
        int main(void) {
          float x[6] = {0, 1, 2, 3, 4, 5}, y[15];
          net_init(context);
          for (int call = 0; call < 3; ++call) {
            if (call == 2) net_reset(context);
            if (net_run(context, x, y) != NET_SUCCESS) return 1;
            for (int index = 0; index < 15; ++index) printf("%.9g ", y[index]);
          }
        }""",
        "net.o",
    )
    litert, feeds = LiteRT("net.tflite"), {"t0_0": np.arange(6, dtype="f4").reshape(1, 2, 3)}
    first, second = litert.run(feeds), litert.run(feeds)
    assert_close([printed], [np.ravel([first, second, first])], 0)


def loop(net, start, condition, step):
    """`condition` and `step` take a subgraph and its inputs, and give its outputs."""
    graphs = Graph(net), Graph(net)
    for graph, write in zip(graphs, (condition, step), strict=True):
        shapes = [x.table.shapeSignature or x.table.shape for x in start]
        inputs = [graph.tensor(s, x.dtype, x.scheme) for s, x in zip(shapes, start, strict=True)]
        graph.table.inputs = [x.index for x in inputs]
        graph.output(*write(graph, *inputs))
    options = {"condSubgraphIndex": graphs[0].index, "bodySubgraphIndex": graphs[1].index}
    return net.write("WHILE", start, [net.like(x, x.table.shape) for x in start], **options)


def counted_recurrence():
    """A recurrent layer, as converters write one that they do not fuse."""
    net = Net()
    x, h = net.input(STEPS, 1, UNITS), net.input(1, UNITS)

    def step(graph, index, x, h):
        row = graph.op("GATHER", x, index, axis=0)
        h = graph.op("FULLY_CONNECTED", h, graph.weight(UNITS, UNITS), None, activation=NONE)
        h = graph.op("TANH", graph.op("ADD", row, h, activation=NONE), shape=(1, UNITS))
        return graph.move("ADD", index, 1, activation=NONE), x, h

    def condition(graph, index, *_):
        return [graph.op("LESS", index, STEPS, dtype="bool")]

    net.output(loop(net, [net.constant(np.int32(0)), x, h], condition, step)[2])
    return net


def test_a_counted_loop():
    check(counted_recurrence())


def test_a_counted_loop_trains():
    net = counted_recurrence()
    trainer = benday.trainer(net.save(), loss="mse", optimizer=benday.ConstSGD(0.1))
    feeds, target = net.feeds(), np.zeros((1, UNITS), np.float32)
    losses = [trainer(*feeds.values(), target)[0] for _ in range(10)]
    assert losses[-1] < losses[0]


def test_a_loop_whose_state_grows():
    net = Net()

    def step(graph, index, x):
        longer = graph.op("CONCATENATION", x, graph.op("COS", x), shape=[-1], axis=0)
        return graph.move("ADD", index, 1, activation=NONE), longer

    def condition(graph, index, _):
        return [graph.op("LESS", index, 3, dtype="bool")]

    loop(net, [net.constant(np.int32(0)), net.input(-1)], condition, step)
    check(net, sizes=[2])


def test_a_loop_that_the_data_ends():
    net = Net()

    def condition(graph, x, _):
        total = graph.op("SUM", graph.op("ABS", x), [0], keepDims=False)
        return [graph.op("LESS", total, np.float32(100), dtype="bool")]

    def step(graph, x, trips):
        doubled = graph.op("ADD", x, x, shape=[3], activation=NONE)
        return doubled, graph.move("ADD", trips, 1, activation=NONE)

    loop(net, [net.input(3), net.constant(np.int32(0))], condition, step)
    check(net, calls=4)


def branch(net, condition, x, if_true, if_false):
    graphs = Graph(net), Graph(net)
    for graph, write in zip(graphs, (if_true, if_false), strict=True):
        graph.output(write(graph, graph.input(*x.table.shape)))
    options = {"thenSubgraphIndex": graphs[0].index, "elseSubgraphIndex": graphs[1].index}
    return net.op("IF", condition, x, shape=x.table.shape, **options)


def test_a_branch_that_assigns_to_a_variable():
    net = Net()
    start = Graph(net)
    assign(start, start.real_constant([1.0, 2.0, 3.0]))
    net.write("CALL_ONCE", [], [], initSubgraphIndex=start.index)

    def remember(graph, x):
        assign(graph, x)
        return graph.op("NEG", x, shape=[3])

    def recall(graph, x):
        old = graph.op("READ_VARIABLE", handle(graph), shape=[3])
        return graph.op("MUL", x, old, shape=[3], activation=NONE)

    net.output(branch(net, net.input(1, dtype="bool"), net.input(3), remember, recall))
    check(net, calls=8)


def test_a_composite_runs_its_decomposition():
    net = Net()
    inner = Graph(net)
    inner.output(inner.op("EXP", inner.input(4), shape=[4]))
    options = {"decompositionSubgraphIndex": inner.index, "compositeAttributes": [0]}
    y = net.tensor([4])
    net.write("STABLEHLO_COMPOSITE", [net.input(4)], [y], **options)
    net.table.operators[-1].builtinOptions2.name = "my.exp"
    check(net)
