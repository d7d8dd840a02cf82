"""ONNX Runtime's attention and rotary embeddings, with their masks and caches."""

from functools import partial

import numpy as np
import onnx
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

import benday
from onnxruntime_files import check_node, integers, one_node
from support import assert_close, parse, randn, run_onnxruntime

check_open = partial(check_node, is_open=True)

MASKS = {
    "none": None,
    "ends": np.int32([7, 5]),
    "ends and starts": np.int32([7, 6, 0, 2]),
    "keys": np.int32([[1, 1, 0, 1, 1, 1, 1], [0, 0, 1, 1, 1, 1, 0]]),
    "pairs": integers(0, 2, 2, 3, 7) | np.eye(3, 7, dtype=np.int32),
}


def tables(pairs):
    angles = np.arange(32, dtype=np.float32)[:, None] * 0.7 ** np.arange(pairs, dtype=np.float32)
    return [np.cos(angles), np.sin(angles)]


def by_pytorch(q, k, v, heads, **options):
    width = q.shape[2] // heads
    q, k, v = (torch.tensor(x).unflatten(2, (-1, width)).transpose(1, 2) for x in (q, k, v))
    y = scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)
    return y.transpose(1, 2).flatten(2).numpy()


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_past(mask):
    inputs = [randn(2, 3, 6), randn(6, 24) / 2, randn(24), MASKS[mask], randn(2, 2, 2, 4, 4)]
    check_open("Attention", inputs, [0, 3, 4], "y present", num_heads=2, unidirectional=1)


def test_attention_with_wider_values_a_bias_and_a_mild_mask():
    inputs = [randn(2, 3, 6), randn(6, 28), randn(28), np.int32([3, 1]), None, randn(1, 2, 3, 3)]
    options = {"qkv_hidden_sizes": [8, 8, 12], "scale": 0.1, "mask_filter_value": -2.0}
    check_open("Attention", inputs, [0, 3, 5], num_heads=2, **options)


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
def test_multi_head_attention_with_a_past(mask):
    inputs = [*randn(3, 2, 3, 8), randn(24), MASKS[mask], randn(2, 1, 3, 7), *randn(2, 2, 2, 4, 4)]
    fed = [0, 1, 2, 4, 5, 6, 7]
    check_open("MultiHeadAttention", inputs, fed, "y k v", num_heads=2, unidirectional=1)


def test_attention_to_another_sequence():
    q, (k, v) = randn(2, 3, 8), randn(2, 2, 5, 8)
    outputs = check_open("MultiHeadAttention", [q, k, v], 3, num_heads=2)
    assert_close(outputs, [by_pytorch(q, k, v, 2)])
    check_open("MultiHeadAttention", [q, k, randn(2, 5, 12), randn(28)], 3, num_heads=2)
    check_open("MultiHeadAttention", [q, *randn(2, 2, 2, 5, 4), randn(24)], 3, num_heads=2)
    for steps in 1, 3:
        check_open("MultiHeadAttention", [q[:, :steps], k, v], 3, num_heads=2, unidirectional=1)


def test_the_scores_as_an_output():
    inputs = [*randn(3, 1, 3, 8), None, np.int32([[1, 0, 1]])]
    model, feeds = one_node("MultiHeadAttention", inputs, 3, "y k v scores", num_heads=2)
    model.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    assert_close(benday.compile(model).run(feeds), run_onnxruntime(model, **feeds))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "positions", "options"),
    [
        ((2, 3, 16), integers(0, 32, 2, 3), {}),
        ((2, 2, 3, 8), [5], {}),
        ((2, 3, 24), integers(0, 32, 2, 3), {"num_heads": 2, "rotary_embedding_dim": 8}),
    ],
)
def test_rotary_embedding(shape, positions, options, interleaved):
    inputs = [randn(*shape), np.int64(positions), *tables(4)]
    check_open("RotaryEmbedding", inputs, 2, interleaved=interleaved, **options)


def grouped(steps, room, lengths, *further, packed=False, **options):
    """Arguments for `one_node`: four heads of 16 features share two of keys and values."""
    batch = len(lengths)
    parts = [randn(batch, steps, 64), *randn(2, batch, steps, 32)]
    if packed:
        parts = [np.concatenate(parts, 2), None, None]
    past = [None, None] if room is None else randn(2, batch, 2, room, 16)
    inputs = [*parts, *past, np.int32(lengths) - 1, np.int32(max(lengths)), *further]
    options |= {"fed": 7, "outputs": "y k v", "num_heads": 4, "kv_num_heads": 2}
    return {"kind": "GroupQueryAttention", "inputs": inputs, **options}


GROUPED = {
    "a prompt": grouped(5, None, [5, 5]),
    "a prompt in a longer cache": grouped(5, 9, [5, 5], packed=True),
    "a step of unequal sequences": grouped(1, 6, [7, 3], *tables(8), do_rotary=1),
    "a second prompt": grouped(3, 9, [7], *tables(8), do_rotary=1, rotary_interleaved=1),
    "given positions": grouped(1, 6, [7, 7], *tables(8), np.int64([[9], [2]]), do_rotary=1),
    "a prompt's positions": grouped(2, 0, [2, 2], *tables(8), np.int64([[9, 1]] * 2), do_rotary=1),
    "a window": grouped(6, 0, [6], local_window_size=2, softcap=1.5, scale=0.4),
    "a bias": grouped(3, 9, [7], None, None, None, randn(1, 4, 3, 7), softcap=1.5),
    "a smooth softmax": grouped(3, 2, [5], smooth_softmax=1),
    "sinks": grouped(3, 2, [5], None, None, None, None, randn(4)),
}


@pytest.mark.parametrize("case", GROUPED)
def test_group_query_attention(case):
    check_open(**GROUPED[case])


def test_a_short_prompt_is_padded_at_its_end():
    model, feeds = one_node(**grouped(5, 0, [5, 2]))
    y, *caches = benday.compile(model).run(feeds)
    expected, *expected_caches = run_onnxruntime(model, **feeds)
    assert_close([y[0], y[1, :2], *caches], [expected[0], expected[1, :2], *expected_caches])


DECODERS = {
    "MultiHeadAttention": """
        y, keys, values = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(
            q, k, v, "", "", "", past_keys, past_values)""",
    "GroupQueryAttention": """
        before = Shape<start = 2, end = 3>(past_keys)
        fresh = Shape<start = 1, end = 2>(q)
        count = Add(before, fresh)
        total = Cast<to = 6>(count)
        last = Sub(total, one)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
            q, k, v, past_keys, past_values, last, total)""",
}


@pytest.mark.parametrize("kind", DECODERS)
def test_a_stream_carries_the_cache(kind):
    graph = f"""g (float[1, steps, 16] q, float[1, steps, 16] k, float[1, steps, 16] v,
                   float[1, 2, past, 8] past_keys, float[1, 2, past, 8] past_values)
        => (float[1, steps, 16] y, float[1, 2, all, 8] keys, float[1, 2, all, 8] values)
        {{ {DECODERS[kind]} }}"""
    carry = {"keys": "past_keys", "values": "past_values"}
    model = benday.compile(
        parse(graph, one=np.int32(1)), carry=carry, bounds={"steps": 8, "past": 16}
    )
    stream, clip = model.stream(), randn(3, 1, 9, 16)
    chunks = [stream(*chunk)[0] for chunk in np.split(clip, [4, 5, 6], axis=2)]
    assert_close([np.concatenate(chunks, 1)], [by_pytorch(*clip, 2, is_causal=True)])
    assert model.compilations == 1


SELF = {"kind": "Attention", "inputs": [randn(2, 3, 6), randn(6, 24), randn(24)], "num_heads": 2}
MULTI = {"kind": "MultiHeadAttention", "num_heads": 2}
ROTARY = {"kind": "RotaryEmbedding", "inputs": [randn(1, 3, 16), np.int64([30]), *tables(4)]}


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (SELF | {"do_rotary": 1}, '"do_rotary" can only be 0'),
        (SELF | {"past_present_share_buffer": 1}, "can only be 0"),
        (SELF | {"unidirectional": -1}, "should be 0 or 1"),
        (SELF | {"num_heads": 3}, "8 features do not divide into 3 heads"),
        (SELF | {"num_heads": 0}, "should be a count of heads"),
        (SELF | {"inputs": [*SELF["inputs"], integers(0, 2, 8)]}, "a mask of one axis should"),
        (SELF | {"inputs": [*SELF["inputs"], integers(0, 2, 2, 1, 3, 3)]}, "1, 2 or 3 axes"),
        (MULTI | {"inputs": [randn(1, 3, 2, 3, 4)]}, "are for GPUs"),
        (MULTI | {"inputs": [*randn(3, 1, 3, 8), *[None] * 5, np.int32(0)]}, "input 8 .* is not"),
        (grouped(1, 2, [3], k_quant_type="PER_TENSOR"), "can only be NONE"),
        (grouped(1, 2, [5]), "seqlens_k does not fit"),
        (ROTARY | {"is_packed_batching": 1}, "can only be 0"),
        (ROTARY | {"fed": 2}, "out of range"),
    ],
)
def test_refusals(node, message):
    model, feeds = one_node(**node)
    with pytest.raises(benday.Error, match=message):
        benday.compile(model).run(feeds)
