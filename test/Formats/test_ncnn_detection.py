"""ncnn's layers that find boxes, and those that sample an image, against ncnn itself."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from scipy.special import softmax

import benday
from ncnn_files import Net, flagged, raw
from support import assert_close, execute, randn

ANCHORS = "4=10.0,14.0,23.0,27.0,37.0,58.0,81.0,82.0"
YOLO = f"Yolov3DetectionOutput 0=3 1=2 2=0.3 3=0.2 {ANCHORS} 6=33.6,16.0"
HEADS = (16, 3, 4), (16, 6, 8)
REGIONS = [(1, 2, 14, 11), (3.3, 0.6, 5.1, 12.2), (5, 5, 5, 5), (-6, -4, 9, 7), (25, 20, 30, 28)]


@pytest.fixture
def net():
    return Net()


def test_prior_boxes(net):
    for options in [
        *("0=3.0,", "0=3.0,5.0 1=6.0,8.0 2=2.0,3.0 13=0.5", "0=9.0, 2=2.0, 7=0 8=1 3=0.3 6=0.4"),
        *("0=3.0, 11=4.0 12=5.0 13=0.5", "0=3.0, 13=0.5 14=1 15=1"),
    ]:
        net.add(f"PriorBox {options} 9=-233 10=-233", (2, 3, 4), (3, 20, 30))
    net.add("PriorBox 0=3.0, 9=30 10=20", (2, 3, 4))
    for options in "", "8=1 11=0.2 12=0.3 13=0.5":
        net.add(f"PriorBox 0=0.2,0.3 2=1.0,2.0,0.5 9=-233 10=-233 {options}", (2, 3, 4))
    net.check()


@pytest.mark.parametrize("limits", ["2=300 3=100", "2=7 3=100", "2=300 3=5"])
def test_single_shot_detector(net, limits):
    scores = softmax(2 * randn(48, 4), axis=1)
    priors = net.add("PriorBox 0=8.0, 1=12.0, 2=2.0, 9=30 10=20 13=0.5 3=0.2", (2, 3, 4))
    net.add(f"DetectionOutput 0=4 1=0.3 4=0.25 {limits}", (192,), scores.ravel(), priors)
    priors = net.add("PriorBox 0=0.3,0.5 2=1.0,2.0,0.5 9=-233 10=-233 13=0.5", (2, 3, 4))
    priors = net.add("Reshape 0=4 1=-1", priors)
    net.add(f"DetectionOutput 0=-233 1=0.3 4=0.25 7=0.4 {limits}", (192,), scores.T.copy(), priors)
    net.check()


def test_yolo(net):
    net.add(f"{YOLO} 5=2.0,3.0,0.0,1.0", *HEADS)
    net.add(f"{YOLO} 5=" + ",".join(map(str, np.float32([2, 3, 0, 1]).view(np.int32))), *HEADS)
    net.add("YoloDetectionOutput 0=3 1=2 2=0.3 3=0.2 4=1.0,1.5,3.0,2.0", HEADS[1])
    net.check()


def test_one_compile_serves_any_image_and_any_count(net):
    net.add(f"{YOLO} 5=2.0,3.0", HEADS[0])
    model = benday.compile(net.write(), shapes={"in0": (16, "h:9", "w:9")})
    for shape in HEADS:
        assert_close(model(randn(*shape)), net.expected({"in0": randn(*shape)}))
    assert model(np.full(HEADS[0], -9, np.float32))[0].shape == (0, 6)
    assert model.compilations == 1
    execute("benday", "compile", "net.param", "--shape", "in0=16,3,4", "-o", "net.o")
    assert "net_output_size" in Path("net.h").read_text()


def test_a_layer_after_the_detections(net):
    found = net.add(f"{YOLO} 5=2.0,3.0", HEADS[0])
    expected = net.expected()
    net.add("Flatten", found)
    with pytest.raises(benday.Error, match=f'the data decides how many boxes "{found}" holds'):
        benday.compile(net.write(), shapes=net.shapes)
    assert_close(benday.compile("net.param", outputs=[found]).run(net.feeds), expected)


def test_proposals(net):
    inputs = (18, 5, 6), randn(36, 5, 6) / 3, np.float32([80, 96, 1.5])
    net.add("Proposal 1=4", *inputs, outputs=2)
    net.add("Proposal 1=4 2=40 3=9 4=0.4 5=24", *inputs, outputs=2)
    net.add("ROIAlign 0=2 1=2 2=0.0625 3=2", (3, 5, 6), net.add("Proposal 1=4", *inputs))
    net.check()


@pytest.mark.parametrize(
    "layer",
    [
        *("PSROIPooling 3=2", "ROIAlign", "ROIAlign 3=2", "ROIAlign 4=1"),
        *("ROIAlign 5=1", "ROIAlign 3=2 4=1 5=1"),
    ],
)
def test_pools_of_a_region(net, layer):
    net.add(f"{layer} 0=3 1=2 2=0.5", (12, 7, 10), (4,))
    model = benday.compile(net.write())
    for region in REGIONS:
        feeds = net.feeds | {"in1": np.float32(region)}
        assert_close(model.run(feeds), net.expected(feeds))


def test_largest_of_a_region(net):
    """ncnn's division is inexact, so a bin that ends between two pixels may take one more there."""
    net.add("ROIPooling 0=3 1=2 2=0.5", (12, 7, 10), (4,))
    model, x = benday.compile(net.write()), net.feeds["in0"]
    for region in np.float32(REGIONS):
        boxes = [torch.tensor(region[None])]
        expected = torchvision.ops.roi_pool(torch.tensor(x[None]), boxes, (2, 3), 0.5)
        assert_close(model(x, region), expected.numpy())


def test_grid_sample(net):
    for mode, padding, corners in product([1, 2, 3], [1, 2, 3], [0, 1]):
        options = f"0={mode} 1={padding} 2={corners}"
        net.add(f"GridSample {options}", (2, 7, 10), 1.3 * np.tanh(randn(3, 4, 2)))
        if mode != 3 and padding == 1 + corners:
            net.add(f"GridSample {options}", (2, 3, 4, 5), np.tanh(randn(2, 3, 4, 3)))
    net.add("GridSample 3=1", (2, 7, 10), (2, 3, 4))
    net.add("GridSample 3=1", (2, 3, 4, 5), (3, 2, 3, 4))
    between_pixels = np.float32(list(product([-0.5, 0, 0.5], repeat=2))).reshape(3, 3, 2)
    net.add("GridSample 0=2", (2, 4, 8), between_pixels)
    net.check()


def test_deformable_convolution(net):
    layer, weights = "DeformableConv2D 0=3 1=3 11=2 5=1 6=72", [flagged(72), raw(3)]
    net.add(f"{layer} 9=1", (4, 5, 6), (12, 4, 4), weights=weights)
    net.add(f"{layer} 2=2 3=2 4=1 16=2", (4, 5, 6), (12, 3, 2), (6, 3, 2), weights=weights)
    net.check()
