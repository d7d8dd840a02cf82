"""The ES module that goes with a WebAssembly module, under Node."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import benday
from benchmark import workloads
from nam_files import array, wavenet
from support import assert_close, execute, parse, randn, refusal
from wasm_modules import WASM, compile_module, run_calls, run_script

W, B = randn(5, 3), randn(3)


def dense(w=W, b=B):
    return parse("g (float[n, 5] x) => (float[n, 3] y) { y = Gemm(x, w, b) }", w=w, b=b)


def floats(path):
    return np.fromfile(path, np.float32)


def test_every_way_to_load():
    compile_module(dense(), "--shape=x=1,5")
    run_script("""
        const bytes = fs.readFileSync("net.wasm"), module = new WebAssembly.Module(bytes);
        const url = new URL("net.wasm", import.meta.url);
        const sources = [bytes, module, "net.wasm", url, url.href, new Response(bytes)];
        const all = [net, new Network(bytes), new Network(module)];
        all.push(...await Promise.all(sources.map((source) => load(source))));
        const results = all.map((each, i) => each.run({ x: new Float32Array(5).fill(i) }).y);
        spill("y", Float32Array.from(results.flatMap((y) => [...y])));
        await assert.rejects(load(new Response("", { status: 404 })), /cannot fetch.*404/);""")
    expected = np.arange(9, dtype=np.float32)[:, None] * W.sum(0) + B
    assert_close([floats("y")], [expected.ravel()])


def test_the_c_functions_serve_without_the_es_module():
    compile_module(dense(), "--bound=n=4")
    context_bytes = re.search(r"CONTEXT_BYTES (\d+)", Path("net.h").read_text())[1]
    run_script(f"""
        const c = (await WebAssembly.instantiate(fs.readFileSync("net.wasm"))).instance.exports;
        c.memory.grow(1);
        const context = (c.__heap_base.value + 63) & ~63, x = context + {context_bytes};
        new Float32Array(c.memory.buffer, x, 10).fill(1);
        assert.equal(c.net_init(context), 0);
        assert.equal(c.net_run(context, 2n ** 32n + 2n, x, x + 40), 2);
        assert.equal(c.net_run(context, 2n, x, x + 40), 0);
        assert.equal(c.net_output_size(context, 0, 0), 2n);
        spill("y", new Float32Array(c.memory.buffer, x + 40, 6));""")
    assert_close([floats("y")], [np.tile(W.sum(0) + B, 2)])


def test_mistakes_are_thrown():
    graph = "g (float[n] x, float[m] z) => (float[n] y) { y = Add(x, z) }"
    compile_module(parse(graph), "--bound=n=4", "--bound=m=4")
    execute("benday", "compile", "net.onnx", *WASM[:2], "other.wasm", "--shape=x=3", "--shape=z=3")
    message = re.search(r"FAILED_CHECK_0 16 /\* (.*) \*/", Path("net.h").read_text())[1]
    run_script(f"""
        const x = Float32Array.of(1, 2), sizes = {{ n: 2, m: 2 }};
        const fails = (inputs, sizes, error) => assert.throws(() => net.run(inputs, sizes), error);
        fails({{ x }}, sizes, /TypeError: net: give the input "z" as a Float32Array/);
        fails({{ x, z: new Int32Array(2) }}, sizes, /"z" as a Float32Array/);
        fails({{ x, z: x }}, {{ n: 3, m: 2 }}, /the input "x" has 2 elements, and needs 3/);
        fails({{ x, z: x }}, undefined, /give the size "n" as a whole number/);
        fails({{ x, z: x }}, {{ n: 2, m: 2.5 }}, /give the size "m"/);
        for (const m of [-1, 5, 2 ** 32 + 2])
          fails({{ x, z: x }}, {{ n: 2, m }}, {{ status: 2, code: "BAD_EXTENT", message: /"m"/ }});
        const failed = {{ status: 16, message: {json.dumps(f"net: {message}")} }};
        fails({{ x, z: new Float32Array(3) }}, {{ n: 2, m: 3 }}, failed);
        assert.throws(() => net.runInPlace({{ n: 2, m: 3 }}), StatusError);
        assert.deepEqual([...net.run({{ x, z: x }}, sizes).y], [2, 4]);
        assert.throws(() => net.saveState(), /compiled with --stream or --optimizer/);
        assert.throws(() => net.predict({{ x }}), /compiled with --optimizer/);
        assert.throws(() => net.setWeights(null), /compiled with --loadable-weights/);
        await assert.rejects(load("other.wasm"), /written for another .wasm file/);""")


def test_sizes_that_the_data_decides():
    graph = "g (float[n, 3] x) => (int64[2, ?] y) { y = NonZero(x) }"
    compile_module(parse(graph), "--bound=n=9")
    inputs = [np.maximum(randn(rows, 3), 0) for rows in (9, 2, 0, 9)] + [np.ones((9, 3), "f")]
    for x, results in zip(inputs, run_calls([([x], {"n": len(x)}) for x in inputs]), strict=True):
        assert_close(results, [np.array(np.nonzero(x))])


def test_a_stream_goes_on_from_saved_state():
    capture = wavenet(array(1, 4, 1))
    x = randn(1, 1, 100) / 4
    x.tofile("x")
    execute("benday", "compile", capture.write(), *WASM, "--shape=x=1,1,steps:64")
    run_script("""
        const x = slurp("x"), other = await load();
        const play = (net, from, to) =>
          [...net.run({ x: x.subarray(from, to) }, { steps: to - from }).y];
        const first = [...play(net, 0, 1), ...play(net, 1, 40)], saved = net.saveState();
        spill("saved", saved);
        other.loadState(saved.buffer);
        const longer = new Uint8Array(1 << 22);
        longer.set(saved);
        for (const damaged of [saved.subarray(0, -1), longer, saved.with(-9, ~saved.at(-9))])
          assert.throws(() => other.loadState(damaged), { code: "DAMAGED_STATE" });
        spill("y", Float32Array.from([...first, ...play(other, 40, 100)]));
        net.reset();
        spill("again", Float32Array.from(play(net, 0, 64)));""")
    expected = capture.play(x).astype(np.float32).ravel()
    native = benday.compile("net.nam").stream()
    native.load_checkpoint("saved")
    results = [floats("y"), floats("again"), native(x[..., 40:])[0].ravel()]
    assert_close(results, [expected, expected[:64], expected[40:]])


def test_carried_tensors_can_be_read_and_set():
    graph = "g (int32[2] x, int32[2] h) => (int32[2] y, int32[2] s) { s = Add(x, h) y = Neg(s) }"
    compile_module(parse(graph), "--carry=s=h")
    run_script("""
        net.state.h.set([10, 20]);
        assert.deepEqual([...net.run({ x: Int32Array.of(1, 2) }).y], [-11, -22]);
        assert.deepEqual([...net.state.h], [11, 22]);""")


def test_training_follows_pytorch():
    training = "--loss=mse", "--optimizer=adam", "--learning-rate=0.1", "--skip-non-finite"
    compile_module(dense(), "--bound=n=8", *training)
    x, target = randn(6, 5), randn(6, 3)
    x.tofile("x"), target.tofile("target")
    run_script("""
        const x = slurp("x"), sizes = { n: 6 };
        const batch = { x, [description.inputs[1].name]: slurp("target") };
        const step = (net) => net.run(batch, sizes)[description.outputs[0].name][0];
        const losses = [step(net), step(net)], other = await load();
        assert.throws(() => net.setLearningRate(-1), { code: "BAD_LEARNING_RATE" });
        assert.throws(() => net.run({ ...batch, x: x.with(0, NaN) }, sizes), /not finite/);
        net.setLearningRate(0.02);
        other.loadState(net.saveState());
        spill("losses", Float32Array.of(...losses, step(other), step(other)));
        spill("y", other.predict({ x: x.subarray(0, 10) }, { n: 2 }).y);
        assert.deepEqual(other.shapes.y, [2, 3]);""")
    w, b = (torch.tensor(each, requires_grad=True) for each in (W, B))
    adam, losses = torch.optim.Adam([w, b]), []
    for adam.param_groups[0]["lr"] in 0.1, 0.1, 0.02, 0.02:
        adam.zero_grad()
        loss = torch.nn.functional.mse_loss(torch.tensor(x) @ w + b, torch.tensor(target))
        loss.backward()
        adam.step()
        losses.append(loss.item())
    y = (torch.tensor(x[:2]) @ w + b).detach().numpy()
    assert_close([floats("losses"), floats("y")], [np.float32(losses), y.ravel()])


def test_weights_load_from_a_file_and_from_arrays():
    compile_module(dense(), "--shape=x=1,5", "--loadable-weights")
    for name, model in ("other", dense(2 * W, -B)), ("foreign", dense(W, B[:1])):
        onnx.save(model, f"{name}.onnx")
        execute("benday", "convert", f"{name}.onnx", "-o", f"{name}.weights")
    run_script("""
        const results = [], call = () => results.push(...net.run({ x: ones }).y);
        const ones = new Float32Array(5).fill(1), w = new Float32Array(15).fill(3);
        net.setWeights(fs.readFileSync("other.weights"));
        const foreign = fs.readFileSync("foreign.weights");
        assert.throws(() => net.setWeights(foreign), { code: "FOREIGN_WEIGHTS" });
        assert.throws(() => net.setWeights({ w, b: w }), /weight "b" has 15 elements, and needs 3/);
        call();
        net.setWeights({ w, b: Float32Array.of(1, 2, 3) });
        call();
        net.setWeights(null);
        call();
        spill("y", Float32Array.from(results));""")
    assert_close([floats("y")], [np.float32([*2 * W.sum(0) - B, 16, 17, 18, *W.sum(0) + B])])


def test_a_call_allocates_nothing():
    graph = """g (float[n] x) => (float[n] y, int64[1, ?] found) {
      y = Neg(x)
      found = NonZero(x)
    }"""
    compile_module(parse(graph), "--bound=n=9")
    script = """
        const calls = [3, 9, 5].map((n) => [{ x: new Float32Array(n).fill(1) }, { n }]);
        function bytesPerCall(call) {
          const repeat = () => { for (let i = 0; i < 20000; ++i) call(calls[i % 3]); };
          repeat(), repeat(), gc();
          const before = process.memoryUsage().heapUsed;
          repeat();
          return (process.memoryUsage().heapUsed - before) / 20000;
        }
        assert.ok(bytesPerCall((call) => net.run(call[0], call[1])) < 1);
        assert.ok(bytesPerCall((call) => net.runInPlace(call[1])) < 1);
        assert.ok(bytesPerCall((call) => [call]) > 8);"""
    # No optimiser removes an allocation, and no collection hides one.
    run_script(script, "--expose-gc", "--no-opt", "--no-maglev", "--min-semi-space-size=64")


def test_names_stay_text():
    names = ["__proto__", "toString", '"+process.exit(3)+"', "*/`${x}`\\", "a\nb\u2028", "é😀"]
    names += ["</script>", "0", "then"]
    size = '"];process.exit(4)//'
    helper = onnx.helper
    ports = [helper.make_tensor_value_info(name, 1, [size]) for name in names]
    nodes = [helper.make_node("Neg", [name], [f"{name}'"], name) for name in names]
    results = [helper.make_tensor_value_info(f"{name}'", 1, None) for name in names]
    model = parse("g () => () {}")
    model.graph.CopyFrom(helper.make_graph(nodes, "*/", ports, results))
    compile_module(model, f"--bound={size}=4")
    inputs = [randn(3, seed=seed) for seed in range(len(names))]
    assert_close(run_calls([(inputs, {size: 3})])[0], [-x for x in inputs])
    described = run_script("console.log(JSON.stringify(description.inputs))")
    assert json.loads(described) == [{"name": n, "type": "float32", "shape": [size]} for n in names]
    members = re.search(r"interface Inputs {\n(.*?)^}", Path("net.d.ts").read_text(), re.S | re.M)
    literals = re.findall(r"^  readonly (.*): Float32Array;$", members[1], re.M)
    assert list(map(json.loads, literals)) == names
    assert "</script>" not in Path("net.mjs").read_text()


def test_the_name_of_the_file_stays_text():
    compile_module(dense(), "--shape=x=1,5")
    execute("benday", "compile", "net.onnx", *WASM[:2], 'a "b" #1%.wasm', "--shape=x=1,5")
    run_script("""const other = await import(`./${encodeURIComponent('a "b" #1%')}.mjs`);
        spill("y", (await other.load()).run({ x: new Float32Array(5) }).y);""")
    assert_close([floats("y")], [B])


@pytest.mark.parametrize("name", workloads.GROUPS["small"])
def test_a_small_network_is_its_weights_and_40_kb(name):
    work = workloads.export(name, Path())
    execute("benday", "compile", f"{name}.onnx", *WASM)
    assert_close(run_calls([(work.arrays(), {})])[0], work.reference())
    weight_bytes = sum(weight.nbytes for weight in work.module.parameters())
    assert sum(Path(f"net.{end}").stat().st_size for end in ("wasm", "mjs")) < weight_bytes + 40_000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "net.wasm"], "needs --target wasm32"),
        (["--target=wasm32", "-o", "net.so"], "-o OUT.wasm"),
    ],
)
def test_a_module_goes_with_its_target(flags, message):
    onnx.save(dense(), "net.onnx")
    assert message in refusal("compile", "net.onnx", "--shape=x=1,5", *flags)


def test_what_does_not_fit_32_bits_is_refused():
    """Each of the tensors would fit alone."""
    tensor = "float[400000000]"
    onnx.save(parse(f"g ({tensor} a, {tensor} b) => ({tensor} y) {{ y = Add(a, b) }}"), "net.onnx")
    assert re.search(r"would take 48\d{8} bytes", refusal("compile", "net.onnx", *WASM))


def test_the_most_tensors_that_an_engine_takes():
    def concat(count):
        names = [f"x{i}" for i in range(count)]
        ports = ", ".join(f"float[n] {name}" for name in names)
        return parse(f"g ({ports}) => (float[?] y) {{ y = Concat<axis = 0>({', '.join(names)}) }}")

    x = randn(995, 2)
    compile_module(concat(995), "--bound=n=2")
    assert_close(run_calls([(x, {"n": 2})])[0], [x.ravel()])
    onnx.save(concat(996), "net.onnx")
    assert "a call has 998 inputs" in refusal("compile", "net.onnx", "--bound=n=2", *WASM)
