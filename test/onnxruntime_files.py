"""Models in ONNX Runtime's own operators: single nodes, and what its tools make of a network."""

import warnings

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch import nn

import benday
from support import assert_close, run_onnxruntime

EXTENDED = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED


def integers(low, high, *shape, dtype=np.int32):
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(dtype)


def one_node(kind, inputs, fed=1, outputs="y", domain="com.microsoft", version=17, **attributes):
    """A model and its feeds. `fed` counts or lists the `inputs` that are no weights.

    None leaves an input out, and "-" an output.
    """
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    fed = [names[i] for i in (range(fed) if isinstance(fed, int) else fed)]
    feeds = {name: np.asarray(given.pop(name)) for name in fed if name}
    results = [name.strip("-") for name in outputs.split()]
    graph = helper.make_graph(
        [helper.make_node(kind, names, results, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
            )
            for name, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results if name],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in given.items()],
    )
    opsets = [helper.make_opsetid("", version), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds


def open_shapes(feeds):
    """Gives each axis but those of heads and features a run-time size of its own."""
    shapes = {}
    for name, x in feeds.items():
        axes = range(x.ndim) if x.dtype.kind == "i" else {3: [0, 1], 4: [0, 2], 5: [1, 3]}[x.ndim]
        shapes[name] = [
            f"{name}_{axis}:12" if axis in axes and length != 1 else length
            for axis, length in enumerate(x.shape)
        ]
    return shapes


def check_node(*arguments, tolerance=1e-4, is_open=False, **options):
    """Compares `one_node` with ONNX Runtime, and returns benday's outputs."""
    model, feeds = one_node(*arguments, **options)
    compiled = benday.compile(model, shapes=open_shapes(feeds) if is_open else {})
    outputs = compiled.run(feeds)
    assert compiled.compilations == 1
    assert_close(outputs, run_onnxruntime(model, **feeds), tolerance)
    return outputs


def export(module, inputs, axes=None, opset=17):
    """Writes float.onnx. `inputs` maps names to arrays, and `axes` names the open ones of each."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(), tuple(map(torch.tensor, inputs.values())), "float.onnx", dynamo=False,
            opset_version=opset, input_names=list(inputs),
            dynamic_axes=dict.fromkeys(inputs, axes or {}),
        )  # fmt: skip
    return "float.onnx"


def by_pytorch(module, inputs):
    with torch.no_grad():
        return [module(*map(torch.tensor, inputs.values())).numpy()]


def optimised(path, level=EXTENDED):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = "optimised.onnx"
    options.log_severity_level = 3
    onnxruntime.InferenceSession(path, options)
    return "optimised.onnx"


def assert_holds(path, kinds):
    found = {node.op_type for node in onnx.load(path).graph.node if node.domain == "com.microsoft"}
    assert set(kinds.split()) <= found


class Formula(nn.Module):
    def __init__(self, formula, **layers):
        super().__init__()
        self.formula, self.layers = formula, nn.ModuleDict(layers)

    def forward(self, *inputs):
        return self.formula(self.layers, *inputs)


class Bert(nn.Module):
    """One layer, in the spelling that onnxruntime.transformers knows."""

    WIDTH, HEADS = 32, 4

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        width = self.WIDTH
        self.words, self.places, self.segments = (nn.Embedding(n, width) for n in (50, 20, 2))
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        for parameter in self.norms.parameters():
            nn.init.normal_(parameter, 1.0, 0.2)
        self.register_buffer("positions", torch.arange(20)[None])

    def forward(self, ids, segments, mask):
        def heads(x):
            return x.view(*x.shape[:2], self.HEADS, self.WIDTH // self.HEADS)

        x = self.words(ids) + self.segments(segments)
        x = self.norms[0](x + self.places(self.positions[:, : ids.shape[1]]))
        q, k, v = heads(self.q(x)), heads(self.k(x)), heads(self.v(x))
        scores = q.permute(0, 2, 1, 3) @ k.permute(0, 2, 3, 1) / (self.WIDTH // self.HEADS) ** 0.5
        scores = scores + (1.0 - mask[:, None, None].float()) * -10000.0
        mixed = (scores.softmax(-1) @ v.permute(0, 2, 1, 3)).permute(0, 2, 1, 3)
        x = self.norms[1](self.out(mixed.reshape(*mixed.shape[:2], self.WIDTH)) + x)
        return self.norms[2](self.down(nn.functional.gelu(self.up(x))) + x)

    @staticmethod
    def inputs(batch, steps):
        return {
            "ids": integers(0, 50, batch, steps, dtype=np.int64),
            "segments": integers(0, 2, batch, steps, dtype=np.int64),
            "mask": (np.arange(steps) < steps - np.arange(batch)[:, None]).astype(np.int64),
        }

    def fused(self, **choices):
        """Writes fused.onnx."""
        from onnxruntime.transformers import fusion_options, optimizer

        options = fusion_options.FusionOptions("bert")
        vars(options).update(choices)
        path = export(self, self.inputs(2, 5), {0: "batch", 1: "steps"})
        model = optimizer.optimize_model(path, "bert", self.HEADS, self.WIDTH, options, opt_level=0)
        model.save_model_to_file("fused.onnx")
        return "fused.onnx"
