"""The layers that prepare images, sounds and categories, against Keras."""

import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
from keras import layers

import benday
from keras_support import assert_matches, check_against_keras, layer, predict, sequential, write_h5
from support import assert_close, randn

each_format = pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
IMAGES = np.random.default_rng(0).uniform(20, 200, (2, 9, 10, 3)).astype("f")


def side_by_side(x, *branches):
    start = keras.Input(x.shape[1:], dtype=x.dtype.name)
    return keras.Model(start, [branch(start) for branch in branches])


def test_augmentations_rest_outside_training():
    plain = """AugMix CutMix MixUp RandAugment RandomColorJitter RandomElasticTransform
        RandomErasing RandomGaussianBlur RandomGrayscale RandomInvert RandomPerspective RandomShear
        Solarization""".split()  # noqa: SIM905
    with_factor = ["RandomColorDegeneration", "RandomHue", "RandomSaturation", "RandomSharpness"]
    stack = [getattr(layers, name)() for name in plain]
    stack += [getattr(layers, name)(0.5) for name in with_factor]
    stack += [layers.RandomPosterization(4), layers.MaxNumBoundingBoxes(4)]
    model = side_by_side(IMAGES, *stack, layers.RandomCrop(4, 4))
    check_against_keras(model, IMAGES, formats=["keras"])


@each_format
def test_images(data_format):
    x = IMAGES if data_format == "channels_last" else np.moveaxis(IMAGES, 3, 1)
    options = {"data_format": data_format}
    equalize = layers.ContrastLimitedAdaptiveHistogramEqualization
    model = side_by_side(
        x,
        layers.CenterCrop(4, 5, **options),
        layers.CenterCrop(12, 6, **options),
        layers.Resizing(4, 8, crop_to_aspect_ratio=True, **options),
        layers.Resizing(8, 4, pad_to_aspect_ratio=True, fill_value=7.0, **options),
        layers.AutoContrast((10, 220), **options),
        # This limit comes to one pixel. Keras on PyTorch would round a fraction down.
        equalize(clip_limit=12.8, tile_grid_size=(2, 3), **options),
        equalize((0, 300), 0, (3, 2), **options),
    )
    check_against_keras(model, x, formats=["keras"])


def test_a_pipeline_with_weights():
    stack = [layers.Rescaling(0.01), layers.Equalization(), layers.Normalization(), layers.Dense(2)]
    model = keras.Sequential([keras.Input((9, 10, 3)), layers.Pipeline(stack), layers.Dense(3)])
    model(IMAGES)
    stack[2].adapt(IMAGES / 100)
    expected = predict(model, IMAGES)
    for path in ["model.keras", "model.h5"]:
        model.save(path)
        assert_matches(path, [IMAGES], expected)


@each_format
def test_fourier_spectrograms(data_format):
    def spectrogram(mode, **options):
        return layers.STFTSpectrogram(mode, 12, data_format=data_format, **options)

    x = randn(2, 40, 2) if data_format == "channels_last" else randn(2, 2, 40)
    modes = ["log", "magnitude", "psd", "real", "imag", "angle"]
    last = spectrogram("stft", frame_step=5, padding="same", expand_dims=True)
    check_against_keras(side_by_side(x, *map(spectrogram, modes), last), x, formats=["keras"])


def test_mel_spectrograms():
    x = randn(2, 200)
    model = side_by_side(
        x,
        layers.MelSpectrogram(64, 16, num_mel_bins=8, top_db=15.0, ref_power=2.0),
        layers.MelSpectrogram(32, 9, 21, "hamming", 8000, 5, 100, 3000, False, mag_exp=1.0),
    )
    check_against_keras(model, x, formats=["keras"])


def test_categories():
    modes = ["one_hot", "multi_hot", "count"]
    ids = np.int32([[0, 3, 3], [2, 1, 0]])
    model = side_by_side(
        ids,
        *(layers.CategoryEncoding(5, mode) for mode in modes),
        lambda x: layers.CategoryEncoding(4, "one_hot")(x[:, :1]),
        lambda x: layers.CategoryEncoding(4, "count")(x, count_weights=x / 2),
    )
    check_against_keras(model, ids, formats=["keras"])
    x = np.float32([[-2, 0, 0.5], [1, 9, 0.9]])
    bins = [layers.Discretization([-1, 0.5, 1], output_mode=mode) for mode in ["int", *modes]]
    check_against_keras(side_by_side(x, *bins), x, formats=["keras"])


def lookup(**options):
    """Keras needs TensorFlow for this layer. The values are those of TensorFlow 2.15."""
    options = {"num_oov_indices": 1, "oov_token": -1, "output_mode": "int"} | options
    return layer("IntegerLookup", "ids", batch_input_shape=[None, 4], dtype="int64", **options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [2, 0, 0, 1]),
        ({"mask_token": 0, "num_oov_indices": 2}, [4, 0, 2, 3]),
        ({"output_mode": "count", "mask_token": 0}, [1, 1, 1, 0]),
        ({"output_mode": "multi_hot", "max_tokens": 5, "pad_to_max_tokens": True}, [1, 1, 1, 0, 0]),
        ({"invert": True}, [-1, -1, 7, -1]),
    ],
)
def test_integer_lookup(options, expected):
    path = write_h5(sequential(lookup(vocabulary=[12, 36, 7], **options)), {}, "2.15.0")
    (y,) = benday.compile(path)(np.int64([[36, 0, 3, 12]]))
    np.testing.assert_array_equal(y, [expected])


def test_a_vocabulary_that_was_adapted():
    with pytest.raises(benday.Error, match="does not list its vocabulary"):
        benday.compile(write_h5(sequential(lookup()), {}, "2.15.0"))
    h5py.File("model.weights.h5", "w").close()
    with zipfile.ZipFile("model.keras", "w") as archive:
        archive.write("model.weights.h5")
        archive.writestr("metadata.json", json.dumps({"keras_version": "2.15.0"}))
        archive.writestr("config.json", json.dumps(sequential(lookup())))
        archive.writestr("assets/layers/integer_lookup/vocabulary.txt", f"-1\n{2**40}\n5")
    results = benday.compile("model.keras")(np.int64([[5, 2**40, 2**40 + 1, -1]]))
    assert_close(results, [np.int64([[2, 1, 0, 0]])])
