"""Compiles to WebAssembly, and runs the modules under Node."""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401  NumPy learns the narrow types' names.
import numpy as np
import onnx

from support import execute

WASM = ("--target=wasm32", "-o", "net.wasm")

PRELUDE = """
import assert from "node:assert/strict";
import fs from "node:fs";
import { description, load, Network, StatusError } from "./net.mjs";
const net = await load();
const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
const slurp = (path, Kind = Float32Array) => new Kind(new Uint8Array(fs.readFileSync(path)).buffer);
const spill = (path, array) => fs.writeFileSync(path, bytesOf(array));
"""


def compile_module(model, *flags):
    onnx.save(model, "net.onnx")
    execute("benday", "compile", "net.onnx", *WASM, *flags)


def run_script(body, *options):
    """Runs `body` with `net.wasm` loaded as `net`, and returns what it prints."""
    Path("main.mjs").write_text(PRELUDE + body)
    return execute("node", *options, "main.mjs")


def run_calls(calls):
    """The outputs of each call, which is its inputs in order and its sizes by name."""
    for call, (inputs, _) in enumerate(calls):
        for index, array in enumerate(inputs):
            np.asarray(array).tofile(f"in{call}-{index}")
    printed = run_script(f"""
        const all = {json.dumps([sizes for _, sizes in calls])}.map((sizes, call) => {{
          const inputs = description.inputs.map(({{ name }}, i) =>
            [name, slurp(`in${{call}}-${{i}}`, net.inputs[name].constructor)]);
          for (const output of Object.values(net.outputs)) bytesOf(output).fill(0xff);
          const outputs = net.run(Object.fromEntries(inputs), sizes);
          return description.outputs.map(({{ name, type }}, i) =>
            (spill(`out${{call}}-${{i}}`, outputs[name]), [type, [...net.shapes[name]]]));
        }});
        console.log(JSON.stringify(all));""")
    return [
        [
            np.fromfile(f"out{call}-{index}", dtype).reshape(shape)
            for index, (dtype, shape) in enumerate(outputs)
        ]
        for call, outputs in enumerate(json.loads(printed))
    ]


def run_module(model, inputs, *flags):
    compile_module(model, *flags)
    return run_calls([(inputs, {})])[0]
