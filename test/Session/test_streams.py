import numpy as np
import pytest

import benday
from support import assert_close, parse, randn, run_onnxruntime

GRU = parse(
    """g (float[steps,batch,5] x, float[1,batch,8] h) => (y, float[1,batch,8] last) {
        y, last = GRU<hidden_size=8>(x, w, r, "", "", h)
    }""",
    w=randn(1, 24, 5) / 2,
    r=randn(1, 24, 8) / 2,
)


def whole_sequence(x):
    return run_onnxruntime(GRU, x=x, h=np.zeros((1, x.shape[1], 8), np.float32))[:1]


@pytest.mark.parametrize("shapes", [None, {"x": ("steps:16", 2, 5)}], ids=["variants", "extent"])
def test_chunks_give_what_one_call_gives(shapes):
    x = randn(16, 2, 5)
    model = benday.compile(GRU, carry={"last": "h"}, shapes=shapes)
    stream = model.stream()
    assert [port.name for port in stream.inputs + stream.outputs] == ["x", "y"]
    for _ in range(2):
        chunks = [stream(chunk)[0] for chunk in np.split(x, [3, 4, 7, 8])]
        assert_close([np.concatenate(chunks)], whole_sequence(x))
        stream.reset()


def test_streams_and_their_model_share_nothing():
    model = benday.compile(GRU, carry={"last": "h"})
    signals = randn(6, 1, 5), randn(6, 1, 5, seed=1)
    streams = model.stream(), model.stream()
    for step in range(6):
        for stream, x in zip(streams, signals, strict=True):
            frame = x[step : step + 1]
            assert_close(stream.run({"x": frame}), [whole_sequence(x)[0][step : step + 1]])
            assert_close(model(frame), whole_sequence(frame))


def test_state_changes_shape_only_after_a_reset():
    stream = benday.compile(GRU, carry={"last": "h"}).stream()
    narrow, wide = randn(4, 1, 5), randn(2, 3, 5)
    stream(narrow[:2])
    with pytest.raises(benday.Error, match=r"has the shape \[1, 1, 8\].*reset"):
        stream(wide)
    assert_close(stream(narrow[2:]), [whole_sequence(narrow)[0][2:]])
    stream.reset()
    assert_close(stream(wide), whole_sequence(wide))
