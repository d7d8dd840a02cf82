"""ncnn's layers of attention, against ncnn itself."""

from itertools import product

import numpy as np
import pytest

import benday
from ncnn_files import Net, flagged, raw
from support import assert_close, randn


def add_heads(net, options, *inputs, widths=(6, 6, 6), outputs=1):
    """Two heads, of 8 elements together."""
    query, key, value = widths
    weights = []
    for seed, (rows, columns) in enumerate([(8, query), (8, key), (8, value), (query, 8)]):
        weights += [flagged(rows, columns, seed=seed), raw(rows, seed=seed)]
    layer = f"MultiHeadAttention 0=8 1=2 2={8 * query} 3={key} 4={value} {options}"
    return net.add(layer, *inputs, weights=weights, outputs=outputs)


def test_multi_head_attention():
    net = Net()
    add_heads(net, "", (5, 6))
    add_heads(net, "6=0.3", (5, 6), (3, 4), widths=(6, 4, 4))
    add_heads(net, "", (5, 6), (3, 4), (3, 7), widths=(6, 4, 7))
    add_heads(net, "5=1", (5, 6), np.triu(np.full((5, 5), -np.inf, np.float32), 1))
    add_heads(net, "5=1", (5, 6), (3, 6), (2, 5, 3))
    add_heads(net, "5=1", (5, 6), (3, 6), (3, 6), (5, 3))
    net.check()


def test_scaled_dot_product_attention():
    net = Net()
    for groups, mask in product([4, 2, 1], [None, (5, 3), (1, 5, 3), (4, 5, 3)]):
        inputs = (4, 5, 6), (groups, 3, 6), (groups, 3, 7), *[mask] * bool(mask)
        net.add(f"SDPA 5={int(bool(mask))} 6={0.4 if groups == 2 else 0.0}", *inputs)
    net.check()


def test_rotary_embedding():
    net = Net()
    for is_interleaved, table in product([0, 1], [(5, 3), (1, 7, 3), (5, 6), (5, 8)]):
        net.add(f"RotaryEmbed 0={is_interleaved}", (2, 5, 6), table, table)
    net.check()


def decoder(kind, has_cache):
    """Its first input has the steps, and its second the mask."""
    net = Net()
    x, mask = net.input((5, 6) if kind == "heads" else (2, 5, 6)), net.input((5, 5))
    past = [net.input((8, 0) if kind == "heads" else (2, 0, 6)) for _ in range(2 * has_cache)]
    options, outputs = f"5=1 7={int(has_cache)}", 1 + len(past)
    if kind == "heads":
        results = add_heads(net, options, x, mask, *past, outputs=outputs)
    else:
        sources = net.add("Split", x, outputs=3)
        results = net.add(f"SDPA {options}", *sources, mask, *past, outputs=outputs)
    return net, dict(zip(results[1:], past, strict=True)) if has_cache else {}


@pytest.mark.parametrize("kind", ["heads", "products"])
def test_a_cache_gives_what_all_the_steps_at_once_do(kind):
    whole, _ = decoder(kind, has_cache=False)
    x, mask = whole.feeds["in0"], np.triu(np.full((5, 5), -1e4, np.float32), 1)
    (expected,) = whole.expected({"in0": x, "in1": mask})

    net, pairs = decoder(kind, has_cache=True)
    model, past = benday.compile(net.write()), [net.feeds[name] for name in pairs.values()]
    for start, end in (0, 2), (2, 3), (3, 5):
        y, *past = model(x[..., start:end, :], mask[start:end, :end], *past)
        assert_close([y], [expected[..., start:end, :]])

    def with_steps(name, axis, size):
        return tuple(size if i == axis % x.ndim else n for i, n in enumerate(net.shapes[name]))

    shapes = {
        name: with_steps(name, -1 if kind == "heads" else 1, "past:9") for name in pairs.values()
    }
    shapes |= {"in0": with_steps("in0", -2, "steps:9"), "in1": ("steps:9", "total:9")}
    model = benday.compile("net.param", shapes=shapes, carry=pairs)
    stream = model.stream()
    for start, end in (0, 2), (2, 3), (3, 5):
        assert_close(
            stream(x[..., start:end, :], mask[start:end, :end]), [expected[..., start:end, :]]
        )
    assert model.compilations == 1


def test_a_filled_cache_stands_for_the_other_source():
    x, source = randn(5, 6), randn(3, 6, seed=1)
    plain = Net()
    add_heads(plain, "", x, source)
    expected = plain.expected()

    net = Net()
    add_heads(net, "7=1", x, source, (8, 0), (8, 0), outputs=3)
    model = benday.compile(net.write())
    first, *past = model.run(net.feeds)
    assert_close([first], expected)
    with pytest.warns(match="MultiHeadAttention"):
        assert_close(model(x, 0 * source, *past), [*expected, *past])
