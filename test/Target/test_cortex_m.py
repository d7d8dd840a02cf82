"""Objects for Cortex-M, run under Unicorn."""

import os
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import unicorn
from unicorn import arm_const as arm

import benday
from benchmark import workloads
from benchmark.accuracy import relative_error
from benchmark.tflite_models import ROUNDING_ERROR
from cortex_m import CPUS, FLASH, RAM, Board, pages
from random_graph import RandomGraph
from random_quantised import RandomQuantised
from support import ROOT, assert_close, execute, parse, randn, refusal, run_onnxruntime
from tflite_files import LiteRT

COUNT = int(os.environ.get("BENDAY_RANDOM_GRAPHS", "150")) // 10
M4 = ["--target", "thumbv7em-none-eabihf"]


def cpu_for(seed):
    return list(CPUS)[seed % len(CPUS)]


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_graphs(seed):
    graph = RandomGraph(seed)
    onnx.save(graph.model, "m.onnx")
    graph.check(Board("m.onnx", cpu=cpu_for(seed)).run(graph.inputs.values(), graph.expected))


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_quantised_graphs(seed):
    graph = RandomQuantised(seed, is_open=seed % 4 == 0)
    onnx.save(graph.model, "m.onnx")
    expected = run_onnxruntime(graph.model, x=graph.input)
    flags, sizes = (["--bound=batch=3"], [len(graph.input)]) if seed % 4 == 0 else ([], [])
    ours = Board("m.onnx", *flags, cpu=cpu_for(seed)).run([graph.input], expected, *sizes)
    for actual, wanted in zip(ours, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(workloads.GROUPS["small"])))
def test_small_workloads_need_only_memset(seed, name):
    work = workloads.export(name, Path())
    board, expected = Board(f"{name}.onnx", cpu=cpu_for(seed)), work.reference()
    assert_close(board.run(work.arrays(), expected), expected)
    assert set(board.needs) <= {"memset"}


def test_what_is_float64_only_for_accuracy_becomes_float32():
    graph = """g (float[1,400,1] x, float[20000] long) => (y, norm, total) {
        y = STFT(x, step, window)  norm = ReduceL2(x)  total = ReduceSum(long) }"""
    window, x, long = np.hanning(200).astype(np.float32), randn(1, 400, 1), randn(20000)
    onnx.save(parse(graph, step=np.int64(100), window=window), "m.onnx")
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 200, 1)[:, ::100]
    spectrum = np.fft.rfft(frames.astype(np.float64) * window)
    expected = [np.stack([spectrum.real, spectrum.imag], -1), [[[np.linalg.norm(x)]]], [long.sum()]]
    expected = [np.float32(each) for each in expected]
    board = Board("m.onnx")
    assert set(board.needs) <= {"memset"}
    assert_close(board.run([x, long], expected), expected)


def test_float64_of_the_model_stays_and_is_warned_of():
    graph = "g (float[3] x) => (y) { w = Cast<to = 11>(x)  s = ReduceSum(w)  y = Cast<to = 1>(s) }"
    onnx.save(parse(graph), "m.onnx")
    assert Board("m.onnx").run([np.float32([1e9, 1, -1e9])], [np.float32([0])]) == [1]
    command = ["benday", "compile", "m.onnx", "-o", "net.o", *M4]
    assert "float64" in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_quantising_saturates():
    x = np.float32([-np.inf, -3e38, -2e7, -129.5, -3.5, -2.5, 0.5, 126, 2e7, 3e38, np.inf])
    source = parse(
        "g (float[11] x) => (y) { y = QuantizeLinear(x, s, z) }", s=np.float32(1), z=np.int8(3)
    )
    onnx.save(source, "m.onnx")
    expected = np.clip(np.round(x) + 3, -128, 127).astype(np.int8)
    np.testing.assert_array_equal(Board("m.onnx").run([x], [expected])[0], expected)


def test_training_and_saved_state():
    w, x, target = randn(5, 3), randn(4, 5), randn(4, 3)
    onnx.save(parse("g (float[4,5] x) => (float[4,3] y) { y = MatMul(x, w) }", w=w), "m.onnx")
    board = Board("m.onnx", "--loss=mse", "--optimizer=adam", "--learning-rate=0.1")
    weights = torch.tensor(w, requires_grad=True)
    optimizer = torch.optim.Adam([weights], 0.1)
    for _ in range(3):
        board.run([x, target], [np.float32(0), target])
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(torch.tensor(x) @ weights, torch.tensor(target)).backward()
        optimizer.step()
    size = board.macros["SAVED_BYTES"]
    saved = board.place(bytes(size))
    assert board.call("save", board.context, saved) == 0
    assert 1024 < board.stack_bytes <= board.macros["STACK_BYTES"]
    assert board.call("init", board.context) == 0
    assert board.call("load", board.context, saved, np.int64(size)) == 0
    assert_close(board.run([x], [target], function="predict"), [x @ weights.detach().numpy()])


def most_live_bytes(litert):
    """Of the tensors that the file's operators read and write, weights aside."""
    interpreter, spans = litert.interpreter, {}
    spans[interpreter.get_input_details()[0]["index"]] = [0, 0]
    for moment, operator in enumerate(interpreter._get_ops_details()):
        for index in set(operator["inputs"]) & set(spans):
            spans[index][1] = moment
        spans |= {index: [moment, moment] for index in operator["outputs"]}
    sizes = {each["index"]: np.prod(each["shape"]) for each in interpreter.get_tensor_details()}
    return max(
        sum(sizes[index] for index, (first, last) in spans.items() if first <= moment <= last)
        for _, moment in spans.values()
    )


CMSIS_NN = {"anomaly": 579_662, "keywords": 7_839_121, "person": 24_710_993, "resnet": 29_871_185}


def test_mlperf_tiny(shared):
    """With -s it prints the table of docs/microcontrollers.md."""
    ratios = []
    for name, theirs in CMSIS_NN.items():
        path = shared / "tflite" / f"tiny-{name}.tflite"
        litert = LiteRT(path)
        [port] = litert.interpreter.get_input_details()
        x = np.random.default_rng(0).integers(-128, 128, port["shape"], np.int8)
        expected = litert.run({port["name"]: x})
        board = Board(path, f"--shape={port['name']}={','.join(map(str, x.shape))}")
        board.count_instructions()
        ours = board.run([x], expected)
        # Single steps of rounding add up over a network, so only the host's code comes closer.
        assert relative_error(ours, expected) <= ROUNDING_ERROR
        np.testing.assert_allclose(ours[0], benday.compile(path)(x)[0], atol=1)
        ratios.append(theirs / board.instructions)
        flash, ram, stack = (
            board.macros[f"{part}_BYTES"] for part in ("FLASH", "CONTEXT", "STACK")
        )
        assert ram <= 1.2 * most_live_bytes(litert)
        assert len(board.flash) <= flash < 1.01 * len(board.flash)
        print(
            name,
            board.instructions,
            f"{ratios[-1]:.2f}",
            flash,
            ram,
            most_live_bytes(litert),
            stack,
        )
    assert min(ratios) >= 1
    assert statistics.geometric_mean(ratios) >= 1.3


def test_inspect_agrees_with_the_header():
    workloads.export("cnn-patch", Path())
    report = execute("benday", "inspect", "cnn-patch.onnx", *M4).replace(",", "")
    macros = Board("cnn-patch.onnx").macros
    assert f"flash: {macros['FLASH_BYTES']} bytes\nRAM: {macros['CONTEXT_BYTES']} bytes\n" in report
    assert f"stack: at most {macros['STACK_BYTES']} bytes" in report
    assert "flash" not in execute("benday", "inspect", "cnn-patch.onnx")


@pytest.mark.parametrize("flags", [M4, [], ["--cpu=x86-64-v2,x86-64-v3"]])
def test_max_ram_names_the_tensors_of_the_peak(flags):
    graph = """g (float[rows,8] x) => (y) { small = MatMul(x, a)  wide = MatMul(small, b)
        wider = MatMul(wide, c)  y = MatMul(wider, d) }"""
    source = parse(graph, a=randn(8, 16), b=randn(16, 64), c=randn(64, 96), d=randn(96, 8))
    onnx.save(source, "m.onnx")
    command = ["compile", "m.onnx", "-o", "net.o", "--bound=rows=10", *flags]
    message = refusal(*command, "--max-ram=6000")
    assert re.findall(r'(\d+) bytes for node "(\w+)"', message) == [
        ("3840", "wider"),
        ("2560", "wide"),
    ]
    [needed] = re.findall(r"m.onnx: the context takes (\d+) bytes", message)
    execute("benday", *command, f"--max-ram={needed}")
    assert f"NET_CONTEXT_BYTES {needed}\n" in Path("net.h").read_text()


def run_firmware(image, features):
    """From its reset vector, with a debugger's semihosting. Returns what it writes."""
    cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    cpu.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M4)
    cpu.mem_map(FLASH, pages(len(image)), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
    cpu.mem_write(FLASH, image)
    cpu.mem_map(RAM, 64 * 1024)
    cpu.mem_map(0xE000E000, 0x1000)
    unread, written = bytearray(features), bytearray()

    def serve(*_):
        request, block = cpu.reg_read(arm.UC_ARM_REG_R0), cpu.reg_read(arm.UC_ARM_REG_R1)
        if request == 0x18:
            return cpu.emu_stop()
        _, address, count = map(int, np.frombuffer(cpu.mem_read(block, 12), np.uint32))
        if request == 0x05:
            written.extend(cpu.mem_read(address, count))
        if request == 0x06:
            cpu.mem_write(address, bytes(unread[:count]))
        cpu.reg_write(arm.UC_ARM_REG_R0, max(count - len(unread), 0) if request == 0x06 else 0)
        del unread[: count if request == 0x06 else 0]
        return cpu.reg_write(arm.UC_ARM_REG_PC, cpu.reg_read(arm.UC_ARM_REG_PC) + 2 | 1)

    cpu.hook_add(unicorn.UC_HOOK_INTR, serve)
    stack, reset = np.frombuffer(image, np.uint32, 2)
    cpu.reg_write(arm.UC_ARM_REG_SP, int(stack))
    cpu.emu_start(int(reset), 0, timeout=60_000_000)
    return np.frombuffer(written, np.uint8)


def rousing_features(path):
    """On noise the score stays 0, so this changes patches of a spectrogram until it rises."""
    model, random = benday.compile(path), np.random.default_rng(0)
    best, features = 0, np.zeros((150, 40), np.int8)
    while best < 150:
        trial, (frame, band) = features.copy(), random.integers([150, 40])
        trial[frame : frame + 15, band : band + 8] = random.integers(-128, 128)
        stream = model.stream()
        scores = [stream(step)[0].item() for step in trial.reshape(-1, 1, 3, 40)]
        if scores[-1] >= best:
            best, features = scores[-1], trial
    return features.reshape(-1, 3, 40)


def test_the_wake_word_example(shared):
    model = shared / "tflite" / "wake-jarvis.tflite"
    shutil.copytree(ROOT / "docs/examples/wake-word", ".", dirs_exist_ok=True)
    execute("cmake", "-B", "build", "--toolchain", "cortex-m4.cmake", f"-DMODEL={model}")
    execute("cmake", "--build", "build")
    execute("llvm-objcopy", "-Obinary", "build/firmware", "firmware.bin")

    litert = LiteRT(model)
    [port] = litert.interpreter.get_input_details()
    features = rousing_features(model)
    expected = [litert.run({port["name"]: step[None]})[0].item() for step in features]
    assert max(expected) > 100
    scores = run_firmware(Path("firmware.bin").read_bytes(), features.tobytes())
    np.testing.assert_allclose(scores, expected, atol=2)
