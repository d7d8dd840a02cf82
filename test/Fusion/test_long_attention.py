"""Attention in blocks of queries and of keys, against PyTorch and ONNX Runtime."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from onnxruntime_files import one_node
from schedules import THREADS, compile_with, run, typed
from support import assert_close, execute, parse, randn, run_onnxruntime

ATTENTION = """g (float[2,n,16] q, float[2,16,m] k, float[2,m,8] v, float[n,m] mask) => (y) {
    s = MatMul(q, k) t = Add(s, mask) p = Softmax(t) y = MatMul(p, v) }"""


def shapes_of(queries, keys):
    return {"q": (2, queries, 16), "k": (2, 16, keys), "v": (2, keys, 8), "mask": (queries, keys)}


def has_key_blocks(text):
    """These graphs have no scan of their own."""
    return "benday.steps" in text


def has_branch(text):
    return "scf.if" in text


def masked_attention(q, k, v, mask):
    """Only the softmax is in float32, in which a mask swallows the score that it is added to."""
    scores = torch.tensor(q @ k) + torch.tensor(mask)
    return scores.softmax(-1).numpy() @ v


def masks(queries, keys):
    """Some hide all later keys, and the others nearly do."""
    lowest = np.finfo(np.float32).min
    later = np.arange(keys) > np.arange(queries)[:, None] + keys - queries
    causal = np.where(later, lowest, 0).astype(np.float32)
    peeking, blind = causal.copy(), causal.copy()
    peeking[0, -1], blind[0] = 0, lowest
    window = causal + np.where(np.arange(keys) < np.arange(queries)[:, None] - 40, lowest, 0)
    shallow, infinite = np.where(later, -3, 0), np.where(later, -np.inf, 0)
    return [mask.astype(np.float32) for mask in (causal, peeking, blind, window, shallow, infinite)]


@THREADS
@pytest.mark.parametrize(("queries", "keys"), [(333, 333), (200, 257)])
def test_attention_under_any_mask(queries, keys, threads):
    q, k, v = randn(2, 3, queries, 24), randn(2, 3, 24, keys), randn(2, 3, keys, 20)
    graph = f"""g ({typed(q)} q, {typed(k)} k, {typed(v)} v, float[{queries},{keys}] m) => (y) {{
        s = MatMul(q, k) t = Add(s, m) p = Softmax(t) y = MatMul(p, v) }}"""
    model = compile_with(has_branch, parse(graph), threads)
    for mask in masks(queries, keys):
        assert_close(model(q, k, v, mask), [masked_attention(q, k, v, mask)])


@pytest.mark.parametrize("steps", [257, "steps:600"])
def test_causal_attention_reads_no_later_value(steps):
    graph = """g (float[2,n,16] q, float[2,16,n] k, float[2,n,8] v) => (y) {
        s = MatMul(q, k)
        square = Shape<start = 1>(s)
        ones = ConstantOfShape<value = bool[1] {1}>(square)
        seen = Trilu<upper = 0>(ones)
        t = Where(seen, s, lowest)
        p = Softmax(t)
        y = MatMul(p, v)
    }"""
    shapes = {"q": (2, steps, 16), "k": (2, 16, steps), "v": (2, steps, 8)}
    model = compile_with(has_branch, parse(graph, lowest=np.float32(-np.inf)), shapes=shapes)
    for count in [257] if steps == 257 else [1, 127, 130, 600]:
        q, k, v = randn(2, count, 16), randn(2, 16, count), randn(2, count, 8)
        expected = masked_attention(q, k, v, masks(count, count)[-1])
        assert_close(model(q, k, v), [expected])
    # With all the scores, zero times this would spoil every query.
    v[:, -1] = np.nan
    assert_close([model(q, k, v)[0][:, : count // 2]], [expected[:, : count // 2]])


def test_weights_that_a_later_op_gives_to_hidden_keys_count():
    q, k, v, mask = randn(200, 8), randn(8, 200), randn(200, 8), masks(200, 200)[0]
    graph = f"""g ({typed(q)} q, {typed(k)} k, {typed(v)} v) => (y) {{
        s = MatMul(q, k) t = Add(s, m) p = Softmax(t) e = Exp(p) y = MatMul(e, v) }}"""
    expected = torch.tensor(q @ k + mask).softmax(-1).exp().numpy() @ v
    assert_close(run(lambda text: not has_branch(text), graph, [q, k, v], m=mask), [expected])


@THREADS
@pytest.mark.parametrize(("queries", "keys"), [(40, 1536), (1301, 1301), (150, 2311)])
def test_blocks_of_keys_under_any_mask(queries, keys, threads):
    q, k, v = 3 * randn(2, queries, 16), randn(2, 16, keys), randn(2, keys, 8)
    model = compile_with(has_key_blocks, parse(ATTENTION), threads, shapes_of(queries, keys))
    # Whole blocks are hidden, at the start, in the middle and at the end.
    stretches = [np.arange(keys) // 600 != seen for seen in range(3)]
    padded = [np.broadcast_to(np.where(each, -np.inf, 0), (queries, keys)) for each in stretches]
    for mask in masks(queries, keys) + [each.astype(np.float32) for each in padded]:
        assert_close(model(q, k, v, mask), [masked_attention(q, k, v, mask)])


def test_blocks_of_any_number_of_keys():
    shapes = shapes_of("n:600", "m:2000")
    model = compile_with(has_key_blocks, parse(ATTENTION), shapes=shapes)
    for queries, keys in [(3, 0), (0, 900), (1, 1), (5, 767), (130, 768), (67, 1025), (600, 2000)]:
        q, k, v = randn(2, queries, 16), randn(2, 16, keys), randn(2, keys, 8)
        mask = randn(queries, keys)
        assert_close(model(q, k, v, mask), [masked_attention(q, k, v, mask)])
    assert model.compilations == 1


def test_keys_and_values_that_are_all_alike():
    graph = """g (float[40,8] q, float[8,1] key, float[1,4] value) => (y) {
        k = Expand(key, across) v = Expand(value, down)
        s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }"""
    inputs = [randn(40, 8), randn(8, 1), randn(1, 4)]
    sizes = {"across": np.int64([8, 1600]), "down": np.int64([1600, 4])}
    assert_close(run(has_key_blocks, graph, inputs, **sizes), [inputs[2].repeat(40, 0)])


def test_scores_that_mix_their_keys_stay_whole():
    q, k, v, w = randn(40, 8), randn(8, 1100), randn(1100, 4), randn(1100, 1100) / 30
    graph = f"""g ({typed(q)} q, {typed(k)} k, {typed(v)} v) => (y) {{
        s = MatMul(q, k) m = MatMul(s, w) t = Add(s, m) p = Softmax(t) y = MatMul(p, v) }}"""
    results = run(lambda text: not has_key_blocks(text), graph, [q, k, v], w=w)
    assert_close(results, [masked_attention(q, k, v, q @ k @ w)])


@pytest.mark.parametrize("zeroes", [False, True])
def test_rows_without_a_softmax(zeroes):
    """They give NaN, or zeros where the graph asks for those, as PyTorch's exporter does."""
    q, k, v, mask = randn(2, 40, 16), randn(2, 16, 1600), randn(2, 1600, 8), randn(40, 1600)
    mask[3], mask[5, 1], mask[7, -1], mask[9, 800] = -np.inf, np.inf, np.inf, np.nan
    safe = "r = Softmax(t) bad = IsNaN(r) p = Where(bad, zero, r)"
    graph = parse(
        ATTENTION.replace("p = Softmax(t)", safe) if zeroes else ATTENTION, zero=np.float32(0)
    )
    (y,) = compile_with(has_key_blocks, graph, shapes=shapes_of(40, 1600))(q, k, v, mask)
    expected = masked_attention(q, k, v, mask)
    assert np.isnan(expected[:, 3:10:2]).all()
    np.testing.assert_allclose(y, np.nan_to_num(expected) if zeroes else expected, atol=1e-5)


@pytest.mark.parametrize("steps", [8192, 8191, "n:8192"])
def test_the_memory_of_attention_is_that_of_a_few_operands(steps):
    graph = """g (float[n,32] q, float[32,n] k, float[n,32] v) => (y) {
        s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }"""
    onnx.save(parse(graph), "net.onnx")
    shapes = [f"--shape=q={steps},32", f"--shape=k=32,{steps}", f"--shape=v={steps},32"]
    execute("benday", "compile", "net.onnx", *shapes, "-o", "net.o")
    (context,) = re.findall(r"define NET_CONTEXT_BYTES (\d+)", Path("net.h").read_text())
    # The scores would be 256 such operands.
    assert int(context) < 8 * randn(8192, 32).nbytes


@pytest.mark.parametrize(("steps", "past"), [(300, 0), (200, 1300)])
def test_heads_that_share_their_keys_skip_the_later_ones(steps, past):
    inputs = [randn(1, steps, 64), *randn(2, 1, steps, 32), *randn(2, 1, 2, past, 16)]
    inputs += [np.int32([steps + past - 1]), np.int32(steps + past)]
    options = {"fed": 6, "outputs": "y k v", "num_heads": 4, "kv_num_heads": 2}
    graph, feeds = one_node("GroupQueryAttention", inputs, **options)
    shapes = {name: x.shape for name, x in feeds.items()}
    model = compile_with(lambda text: has_key_blocks(text) == (past > 0), graph, shapes=shapes)
    expected = run_onnxruntime(graph, **feeds)
    assert_close(model.run(feeds), expected)
    # With all the scores, zero times this would spoil every query.
    feeds["x2"][:, -1] = np.nan
    assert_close([model.run(feeds)[0][:, : steps // 2]], [expected[0][:, : steps // 2]])
