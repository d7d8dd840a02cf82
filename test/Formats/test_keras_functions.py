"""The functions of `keras.ops`, against Keras, and the shapes that TensorFlow's models compute."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import benday
from keras_support import assert_as_in_keras, assert_matches, functional, layer, write_h5
from support import assert_close, converted, randn, run_onnxruntime

X, IMAGES = randn(2, 3, 4), randn(2, 4, 6, 4)
WHOLE = np.int32([[7, -3, 0, 2], [-8, 5, 1, 4]])


def named(names, *arguments, **options):
    return {
        (name, str(options)): getattr(ops, name)(*arguments, **options) for name in names.split()
    }


def test_functions_of_one_element():
    def formulas(x):
        return named(
            """arccos arccosh arcsin arcsinh arctan arctanh cbrt cosh deg2rad rad2deg erfc exp2
            fabs isfinite isinf isnan isneginf isposinf log10 log1p log2 nan_to_num round sinc sinh
            expm1 tan trunc real conj copy stop_gradient""",
            x,
        ) | named("round", x, decimals=1)

    values = [0, 1e-9, -1e-5, 0.26, -0.75, 1.5, 2.5, -7.3, np.inf, -np.inf, np.nan]
    assert_as_in_keras(formulas, np.float32([values]))


def test_activations_with_options():
    def formulas(x):
        return (
            named("celu glu hard_tanh log_sigmoid sparse_plus sparse_sigmoid tanh_shrink", x)
            | named("hard_shrink soft_shrink", x, threshold=0.3)
            | named("sparsemax", x, axis=1)
            | named("celu", x, alpha=0.5)
            | named("squareplus", x, b=2)
            | named("threshold", x, 0.2, -1.0)
            | {"relu": keras.activations.relu(x, 0.1, 1.0)}
        )

    assert_as_in_keras(formulas, X)


def test_functions_of_two_elements():
    names = "arctan2 divide_no_nan fmax fmin fmod heaviside hypot logaddexp logaddexp2 logical_xor"
    a, b = np.float32([[0, 0, 0, 2.5, -2.5, 1, -7, 3]]), np.float32([[0, -1, 2, -2, 2, 0, -3, 3]])
    assert_as_in_keras(lambda a, b: named(names + " mod floor_divide", a, b), a, b)
    assert_as_in_keras(lambda a, b: named("fmax fmin arctan2 isclose", a, b + np.nan), a, b)
    assert_as_in_keras(lambda a, b: named("isclose", a, b, 0.5, 0.1), a, b)
    names = "mod fmod floor_divide bitwise_and bitwise_or bitwise_xor arctan2"
    assert_as_in_keras(
        lambda a, b: named(names, a, b) | named("bitwise_not trunc round isnan", a),
        WHOLE,
        np.int32([[2, 2, -3, -3]]),
    )


@pytest.mark.parametrize("x", [X, WHOLE])
def test_reductions(x):
    def formulas(x):
        some = "amax amin argmax argmin var std ptp median nansum nanmean nanmax nanmin"
        return (
            named(some + " cumsum count_nonzero average sort argsort", x)
            | named(some, x, axis=1, keepdims=True)
            | named("var median count_nonzero", x, axis=(0, -1))
            | named("cumsum cumprod sort argsort argmax", x, axis=0)
            | named("argmax", x, keepdims=True)
            | dict(enumerate([ops.top_k(x, 2)[0], *ops.moments(x / 2, [1])]))
            # Keras on PyTorch gives int64, where it declares int32.
            | {"places": ops.cast(ops.top_k(x, 2)[1], "int32")}
            | named("average", x, axis=-1, weights=np.float32([1, 2, 3, 4]))
            | named("logsumexp norm", x / 2, axis=1)
            | {str(p): ops.norm(x / 2, p, -1, keepdims=True) for p in [0, 1, 3, np.inf, -np.inf]}
        )

    assert_as_in_keras(formulas, x)


def test_products():
    def formulas(x):
        matrix, vector = x[0], x[0, 0]
        results = [
            ops.einsum("...ij,kj", x, matrix),
            ops.einsum("bij,bik,j->kb", x, x, vector),
            ops.einsum("b...->...", x),
            ops.dot(x, ops.transpose(matrix)),
            ops.dot(x, vector),
            ops.tensordot(x, matrix),
            ops.tensordot(x, x, ([0, 2], [0, -1])),
            ops.matmul(x, vector),
            ops.det(x[..., :3]),
            ops.trace(x, 1, 1, 2),
            ops.matmul(vector, ops.swapaxes(x, 1, 2)),
        ]
        return dict(enumerate(results)) | named("inner outer vdot", vector, x[1, 1])

    assert_as_in_keras(formulas, X)


def test_rearrangements():
    def formulas(x):
        results = [
            ops.append(x, x[:, :1], 1),
            ops.append(x, x),
            ops.broadcast_to(x[:, :1], (5, 2, 3, 4)),
            ops.diagonal(x, 1, 2, 1),
            ops.diagonal(x, -1, 0, 2),
            ops.diff(x, 2),
            ops.flip(x, (0, 2)),
            ops.full_like(x, 3, "int32"),
            ops.moveaxis(x, (0, 1), (2, 0)),
            ops.pad(x, [(0, 0), (2, 1), (0, 3)], "reflect"),
            ops.pad(x, [(0, 0), (1, 1), (0, 2)], constant_values=2.5),
            ops.repeat(x, 2, 1),
            ops.repeat(x, 2),
            ops.roll(x, 5),
            ops.roll(x, (-1, 6), (1, 2)),
            ops.rot90(x, 3, (1, 2)),
            ops.slice(x, (0, 1, 1), (2, 1, 2)),
            ops.tile(x, (2, 3)),
            ops.tile(x, (2, 1, 1, 2)),
            *ops.unstack(x, axis=1),
            *ops.hsplit(x, [1]),
            *ops.vsplit(x, 2),
            *ops.dsplit(x, 2),
        ]
        return (
            dict(enumerate(results))
            | named("flip fliplr flipud ravel tril", x)
            | named("triu", x, k=1)
            | named("hstack vstack dstack", [x[0], x[1]])
        )

    assert_as_in_keras(formulas, X)


def test_indices():
    def formulas(x, ids):
        results = [
            ops.take(x, ids, 2),
            ops.take(x, [0, 7, 23]),
            ops.take_along_axis(x, ids[:, :, None], -1),
            ops.one_hot(ids - 1, 3),
            ops.one_hot(ids, 4, axis=1, dtype="int32"),
            ops.multi_hot(ids, 5),
            ops.scatter(ids[:, 1:], x[:, 0, 0], (4, 2)),
            ops.scatter_update(x, ids[:, 2:], -x),
            ops.segment_sum(x[0], ids[1] - 1, 3),
            ops.digitize(x, np.float32([-1, 0, 0.5])),
        ]
        return dict(enumerate(results))

    assert_as_in_keras(formulas, X, np.int32([[0, 3, 1], [2, 2, 0]]))


def test_functions_that_do_what_layers_do():
    def formulas(x):
        gain, shift, image = np.float32([1, 2, 3, 4]), randn(4), ops.image
        results = [
            ops.max_pool(x, 2),
            ops.average_pool(x, (2, 3), 1),
            ops.adaptive_max_pool(x, (3, 4)),
            ops.conv(x, randn(2, 3, 4, 2), 2, "same"),
            ops.conv_transpose(x, randn(2, 3, 2, 4), 2),
            ops.separable_conv(x, randn(2, 2, 4, 2), randn(1, 1, 8, 3)),
            ops.depthwise_conv(x, randn(2, 2, 4, 2), dilation_rate=2),
            ops.normalize(x),
            ops.normalize(x, 1, 3),
            ops.batch_normalization(x, shift, gain, -1, shift, gain),
            ops.layer_normalization(x, gain, shift),
            ops.rms_normalization(x, gain),
            ops.dot_product_attention(x, x[:, :, :2], x[:, :, 2:4], is_causal=True),
            ops.dot_product_attention(x, x, x, mask=np.tri(4, dtype=bool).T.copy(), scale=0.3),
            image.resize(x, (7, 5)),
            image.rgb_to_grayscale(x[..., :3]),
            image.pad_images(x, 1, None, None, 2, 7, 9),
            image.crop_images(x, 1, None, 0, 2, None, 3),
            image.extract_patches(x, (2, 3), 2, padding="same"),
        ]
        for data_format in ["channels_last", "channels_first"]:
            deep = ops.nn.space_to_depth(x, 2, data_format)
            results += [deep, ops.nn.depth_to_space(ops.flip(deep, 1), 2, data_format)]
        return dict(enumerate(results))

    assert_as_in_keras(formulas, IMAGES)


def test_fourier_transforms():
    def formulas(x):
        results = [*ops.fft((x, x * x)), *ops.rfft(x), *ops.rfft(x, 9), *ops.stft(x, 4, 2, 6)]
        results += ops.stft(x[0, 0], 5, 3, 5, None, center=False)
        # The rounding of a sum follows its terms, so results near 0 need an offset.
        return {index: y + 10 for index, y in enumerate(results)}

    assert_as_in_keras(formulas, randn(2, 3, 12))


def test_inverse_and_two_dimensional_transforms():
    def formulas(x):
        pair = (x, x * x)
        results = [*ops.fft2(pair), *ops.ifft2(pair), ops.irfft(pair)]
        results += [ops.irfft(pair, length) for length in [4, 7, 13]]
        return {index: y + 10 for index, y in enumerate(results)}

    assert_as_in_keras(formulas, randn(2, 3, 5))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_bit_shifts(dtype):
    def formulas(x, counts):
        names = "left_shift right_shift bitwise_left_shift bitwise_right_shift"
        return named(names, x, counts) | {"number": ops.right_shift(x, 2)}

    assert_as_in_keras(formulas, WHOLE.astype(dtype), np.array([[1, 7, 3, 0]], dtype))


def test_grids_blocks_and_patterns():
    def formulas(x, start):
        results = [
            *ops.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0]),
            *ops.meshgrid(x[0, 0], x[0, :, 0], indexing="ij"),
            ops.slice_update(x, (0, 1, 2), -x[:, :2, :1]),
            ops.slice_update(x, start, -x[:1, :2, :2]),
            ops.rearrange(x, "b t (h c) -> b h (c t)", h=2),
            ops.rearrange(x, "b t c -> (c b) t"),
        ]
        return dict(enumerate(results))

    assert_as_in_keras(formulas, X, np.int32([1, 0, 2]))


def test_ranks_among_sorted_values():
    def formulas(x, whole):
        bounds = ops.sort(whole[0])
        results = [
            ops.quantile(x, 0.3),
            ops.quantile(x, [0, 0.45, 1], axis=1),
            ops.quantile(x, [0.2, 0.9], axis=(0, 2), keepdims=True),
            ops.quantile(whole, 0.6, axis=-1, keepdims=True),
            ops.quantile(ops.log(x + 1), 0.5, axis=-1),
            ops.percentile(x, 35, axis=2),
            ops.searchsorted(bounds, whole),
            ops.searchsorted(bounds, whole, side="right"),
        ]
        return dict(enumerate(results))

    assert (X < -1).any()
    assert_as_in_keras(formulas, X, WHOLE)


def test_results_whose_size_the_data_decides():
    x = keras.Input((3,), dtype="int32")
    extras = {"return_index": True, "return_inverse": True, "return_counts": True}
    outputs = [*ops.nonzero(x), *ops.unique(x, **extras), ops.unique(x, axis=0)]
    keras.Model(x, outputs).save("model.keras")
    x = np.int32([[4, 0, -1], [0, 0, 4], [4, 0, -1]])
    expected = [*np.nonzero(x), *np.unique(x, **extras), np.unique(x, axis=0)]
    assert_matches("model.keras", [x], [np.int32(y) for y in expected])


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (lambda x: ops.quantile(x, 0.5, method="lower"), "method"),
        (lambda x: ops.unique(x, size=3), "size"),
        (lambda x: ops.unique(x, sorted=False), "sorted"),
        (lambda x: ops.slice_update(x, (0, 3), x[:, :2]), "lies outside"),
        (lambda x: ops.left_shift(x, 1), "bits of floats"),
    ],
)
def test_what_has_no_one_meaning_is_refused(formula, cause):
    x = keras.Input(batch_shape=(2, 4))
    keras.Model(x, formula(x)).save("model.keras")
    with pytest.raises(benday.Error, match=cause):
        benday.compile("model.keras")


def test_numbers_among_nan():
    x = np.float32([[np.nan, 1, -2], [np.nan] * 3])
    assert_as_in_keras(lambda x: named("nansum nanmean nanmax nanmin", x, axis=1), x)


def test_an_open_batch_passes_through():
    x = keras.Input((3, 4))
    outputs = [ops.roll(x, 1, 0), ops.repeat(x, 2, 0), ops.sort(x, 0), ops.tile(x, (2, 1, 2))]
    outputs += [ops.slice_update(x, (0, 1, 0), x[:, :1]), ops.quantile(x, 0.25, 1)]
    keras.Model(x, outputs).save("model.h5")
    x = randn(5, 3, 4)
    expected = [np.roll(x, 1, 0), np.repeat(x, 2, 0), np.sort(x, 0), np.tile(x, (2, 1, 2))]
    expected += [x[:, [0, 0, 2]], np.quantile(x, 0.25, 1)]
    assert_matches("model.h5", [x], expected)


def test_no_gradient_passes_stop_gradient():
    x = keras.Input((3,), name="x")
    held, free = layers.Dense(2, name="held"), layers.Dense(2, name="free")
    keras.Model(x, ops.stop_gradient(held(x)) + free(x)).save("model.keras")
    trainer = benday.trainer("model.keras", loss="mse", optimizer=benday.ConstSGD(0.1))
    trainer(randn(4, 3), randn(4, 2))
    assert np.array_equal(trainer.weights["held/kernel"], held.get_weights()[0])
    assert not np.array_equal(trainer.weights["free/kernel"], free.get_weights()[0])


def test_sizes_that_tensorflow_computes():
    def call(name, function, first, kind="TFOpLambda", **keywords):
        return layer(kind, name, [[first, 0, 0, keywords]], function=function)

    def size(name, key):
        return call(name, "__operators__.getitem", "shape", "SlicingOpLambda", slice_spec=key)

    batch, width = ["batch", 0, 0], ["width", 0, 0]
    until_batch = {"start": None, "stop": batch, "step": None}
    entries = [
        layer("InputLayer", "x", [], batch_input_shape=[None, None, 6, 4]),
        call("shape", "compat.v1.shape", "x"),
        size("batch", 0),
        size("width", 2),
        size("area", {"start": 1, "stop": 3, "step": None}),
        call("rows", "reshape", "x", shape=[batch, -1, width]),
        call("parts", "split", "rows", num_or_size_splits=2, axis=2),
        call("count", "range", "width"),
        call("copies", "tile", "count", multiples=[batch]),
        call("same", "image.resize", "x", size=["area", 0, 0], method="nearest"),
        call("zeros", "zeros", "area", dtype="int32"),
        call("head", "__operators__.getitem", "x", "SlicingOpLambda", slice_spec=[0, until_batch]),
    ]
    outputs = [["parts", 0, 1], ["copies", 0, 0], ["same", 0, 0], ["zeros", 0, 0], ["head", 0, 0]]
    path = write_h5(functional(entries, [["x", 0, 0]], outputs), {}, "2.15.0")
    counts, zeros = np.tile(np.arange(6, dtype="i"), 2), np.zeros((4, 6), "i")
    expected = [IMAGES.reshape(2, -1, 6)[..., 3:], counts, IMAGES, zeros, IMAGES[0, :2]]
    assert_close(benday.compile(path)(IMAGES), expected)
    assert_close(run_onnxruntime(converted(path), x=IMAGES), expected)
