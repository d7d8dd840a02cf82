"""The peers of `peers.txt`. Each takes part if it is installed, runs the file and gets it right."""

import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from . import ncnn_runtime
from .accuracy import REAL_MODEL_TOLERANCE, assert_close

Call = Callable[[], object]
Feeds = dict[str, np.ndarray]
Entry = tuple[list[np.ndarray], list[Call]]
"""A peer's outputs, and a call for each of its settings."""

PATIENCE_SECONDS = 300


def _execute(*command: str | Path, folder: Path) -> None:
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=PATIENCE_SECONDS)


def _openvino(path: Path, feeds: Feeds, threads: int) -> Entry:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # It would pin the thread that everyone else runs on.
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    outputs = list(request.infer(feeds).values())
    # The second call finds the inputs of the last one in place.
    shared = partial(request.infer, share_inputs=True, share_outputs=True)
    return outputs, [partial(shared, feeds), shared]


def _ncnn(path: Path, feeds: Feeds, threads: int) -> Entry:
    import pnnx

    _execute(Path(pnnx.__file__).with_name("pnnx"), path, "fp16=0", folder=path.parent)
    converted = path.with_suffix(".ncnn.param")
    # ncnn has no batch axis, and its loader and its layers may end the process on what pnnx wrote.
    blobs = {f"in{i}": _without_batch(x) for i, x in enumerate(feeds.values())}
    np.savez(path.with_suffix(".npz"), **blobs)
    trial = ["-m", ncnn_runtime.__name__, converted, path.with_suffix(".npz")]
    _execute(sys.executable, *trial, folder=Path(__file__).parents[1])
    net = ncnn_runtime.load(converted, threads)
    names = sorted(net.output_names())
    return ncnn_runtime.run(net, blobs, names), [ncnn_runtime.call(net, blobs, names)]


def _without_batch(x: np.ndarray) -> np.ndarray:
    return x.squeeze(x.shape.index(1)) if 1 in x.shape[:2] and x.ndim > 1 else x


def _iree(path: Path, feeds: Feeds, threads: int) -> Entry:
    import iree.runtime

    source, program = path.with_suffix(".mlir"), path.with_suffix(".vmfb")
    # onnx comes first, since IREE would load the system's libstdc++, which may be too old for it.
    importer = "import onnx, iree.compiler.tools.import_onnx.__main__ as tool; tool._cli_main()"
    _execute(
        sys.executable, "-c", importer, path, "--opset-version=17", "-o", source, folder=path.parent
    )
    flags = ["hal-target-device=local", "hal-local-target-device-backends=llvm-cpu"]
    flags += ["llvmcpu-target-cpu=host", "opt-level=O3", "opt-data-tiling"]
    _execute(
        "iree-compile", source, "-o", program, *(f"--iree-{f}" for f in flags), folder=path.parent
    )

    iree.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    driver = "local-sync" if threads == 1 else "local-task"
    module = iree.runtime.load_vm_flatbuffer(program.read_bytes(), driver=driver)
    function = module.main
    device = module._context.config.device
    call = partial(function, *(iree.runtime.asdevicearray(device, x) for x in feeds.values()))
    results = call()
    return [np.array(y) for y in (results if isinstance(results, tuple) else [results])], [call]


PEERS = {"OpenVINO": ("openvino", _openvino), "ncnn": ("pnnx", _ncnn), "IREE": ("iree", _iree)}


def _with_fixed_shapes(path: Path, feeds: Feeds, folder: Path) -> Path:
    model = onnx.load(path)
    for port in model.graph.input:
        if port.name in feeds:
            dims = port.type.tensor_type.shape.dim
            for dim, size in zip(dims, feeds[port.name].shape, strict=True):
                dim.dim_value = size
    model.graph.name = "main"
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def calls(
    path: Path, feeds: Feeds, expected: list[np.ndarray], threads: int, wanted: list[str]
) -> dict[str, list[Call]]:
    found = {}
    for name, (package, enter) in PEERS.items():
        if name not in wanted or not importlib.util.find_spec(package):
            continue
        with tempfile.TemporaryDirectory() as folder:
            try:
                outputs, settings = enter(
                    _with_fixed_shapes(path, feeds, Path(folder)), feeds, threads
                )
                shaped = [y.reshape(like.shape) for y, like in zip(outputs, expected, strict=True)]
                assert_close(shaped, expected, REAL_MODEL_TOLERANCE)
            except (AssertionError, RuntimeError, ValueError, subprocess.SubprocessError) as error:
                print(f"{name} does not run {path.stem}: {type(error).__name__}", file=sys.stderr)
            else:
                found[name] = settings
    return found
