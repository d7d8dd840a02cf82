"""What the first release stored still opens, though it chose other tensors to train.

Each `formula-*` file is of `formula.onnx` after two steps of Adam on X and TARGET, at the rate
0.05. The model is y = ((x·w + b) * scale)·v, with v in a Constant node. That release trained w, b
and scale.
"""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import benday
from c_programs import call, results, run_main
from support import assert_close, execute, randn

pytestmark = pytest.mark.filterwarnings("ignore:.*seem to be constants")

INPUTS = Path(__file__).parent / "Inputs"
MODEL = INPUTS / "formula.onnx"
X, TARGET = randn(4, 2), randn(4, 2, seed=1)
STORED = ["formula-checkpoint-1.npz", "formula-saved-state-1.bin"]


def pytorch_after(steps):
    """The weights, and the output."""
    graph = onnx.load(MODEL).graph
    arrays = {t.name: t for t in graph.initializer} | {"v": graph.node[0].attribute[0].t}
    t = {name: torch.tensor(onnx.numpy_helper.to_array(array)) for name, array in arrays.items()}
    adam = torch.optim.Adam(
        [t[name].requires_grad_() for name in ("w", "b", "scale")], 0.05, eps=1e-6
    )

    def forward():
        return ((torch.tensor(X) @ t["w"] + t["b"]) * t["scale"]) @ t["v"]

    for _ in range(steps):
        adam.zero_grad()
        torch.nn.functional.mse_loss(forward(), torch.tensor(TARGET)).backward()
        adam.step()
    return [array.detach().numpy() for array in t.values()], forward().detach().numpy()


def make(**options):
    adam = benday.Adam({"defaultLearningRate": (0.05, False)})
    return benday.trainer(MODEL, loss="mse", optimizer=adam, **options)


@pytest.mark.parametrize("name", STORED)
@pytest.mark.parametrize("shapes", [None, {"x": X.shape}])
def test_it_loads_whole_under_the_new_default(name, shapes):
    trainer, (weights, y) = make(shapes=shapes), pytorch_after(2)
    trainer.load_checkpoint(INPUTS / name)
    assert_close(list(trainer.weights.values()), weights)
    assert_close(trainer.predict(X), [y])
    assert_close(trainer(X, TARGET)[1:], [y])
    assert trainer.trained == ["w", "b", "v"]
    assert_close([trainer.weights["w"]], pytorch_after(3)[0][:1])
    stored = np.load(INPUTS / STORED[0])
    for key in "scale", "Accl1___scale", "Accl2___scale":
        assert_close([trainer.state[key]], [stored[key]])


@pytest.mark.parametrize("name", STORED)
def test_the_old_choice_goes_on_to_the_same_numbers(name):
    trainer = make(train=["*"], freeze=["v"])
    trainer.load_checkpoint(INPUTS / name)
    trainer(X, TARGET)
    assert_close(trainer.predict(X), pytorch_after(3)[1:])


def test_a_pickled_trainer_keeps_its_choice():
    trainer = pickle.loads((INPUTS / "formula-pickle-1.pickle").read_bytes())
    trainer(X, TARGET)
    assert trainer.trained == ["w", "b", "scale"]
    assert_close(trainer.predict(X), pytorch_after(3)[1:])


def test_saved_state_loads_in_c():
    step = ["--loss=mse", "--optimizer=adam", "--learning-rate=0.05", "--freeze=v"]
    execute("benday", "compile", MODEL, "-o", "net.o", "--shape=x=4,2", *step)
    Path("state.bin").write_bytes((INPUTS / STORED[1]).read_bytes())
    load = '{ void *saved = slurp("state.bin"); CHECK(net_load(context, saved, last_size) == 0); }'
    run_main(load + call("predict", [X], [TARGET]))
    assert_close(results("predict", [TARGET]), pytorch_after(2)[1:])


def test_popart_settings_open_from_a_pickle():
    stored = pickle.loads((INPUTS / "popart-pickle-1.pickle").read_bytes())
    assert stored["options"].accumulationFactor == 3
    assert stored["options"].accumulationAndReplicationReductionType is benday.ReductionType.Mean
    assert (stored["flow"].batchesPerStep(), stored["flow"].anchors()) == (4, ["y"])
    assert stored["info"] == benday.TensorInfo("FLOAT", [2, 3])
    assert isinstance(stored["shapes"], benday.InputShapeInfo)
    assert stored["enums"] == [
        benday.DataType.FLOAT16,
        benday.DeviceType.Cpu,
        benday.TileSet.IO,
        benday.IrSerializationFormat.JSON,
    ]
    assert isinstance(stored["error"], benday.popart_runtime_error)
    assert stored["op"] == benday.OperatorIdentifier("ai.onnx", "Add", 7)


def test_a_pickled_ncnn_model_names_no_format():
    model = pickle.loads((INPUTS / "ncnn-pickle-1.pickle").read_bytes())
    x = randn(3)
    assert_close(model(x), [np.arange(6, dtype=np.float32).reshape(2, 3) @ x])


def test_a_pickled_model_keeps_its_bound_and_its_open_axis():
    """A softmax along the first axis, compiled with the shape ("steps:8", None, 2)."""
    model = pickle.loads((INPUTS / "extent-pickle-1.pickle").read_bytes())
    assert model.inputs[0].shape == ("steps:8", None, 2)
    for x in randn(8, 3, 2), randn(5, 4, 2):
        assert_close(model(x), [torch.tensor(x).softmax(0).numpy()])
    with pytest.raises(benday.Error, match='"steps" is at most 8'):
        model(randn(9, 3, 2))
