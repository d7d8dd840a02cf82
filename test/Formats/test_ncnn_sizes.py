"""ncnn's layers on images whose height and width are left to run time, against ncnn itself."""

import pytest

import benday
from ncnn_files import Net, flagged, raw
from support import assert_close, randn

OPEN = (4, "h:40", "w:40")
SIZES = [(7, 10), (8, 9), (40, 17)]
LAYERS = {
    "windows": [
        *("Pooling 1=2 2=2", "Pooling 0=1 1=3 2=2 3=1", "Pooling 0=1 6=1 1=3 2=3"),
        *("Pooling 1=3 2=2 3=1 5=1", "Pooling 0=1 1=3 2=2 5=2", "Pooling 1=3 2=2 5=3"),
        "Pooling 0=1 4=1",
    ],
    "filters": [
        *("Convolution", "Convolution 3=2 4=1 18=0.5", "Convolution 3=2 4=-233"),
        *("Convolution 3=3 4=-234", "Deconvolution 3=2 4=1 18=1"),
    ],
    "resizing": [
        *("Interp 0=1 1=2.0 2=3.0", "Interp 0=1 3=5 4=23", "Interp 0=2 1=2.0 2=2.0"),
        *("Interp 0=3 6=1 1=2.0 2=2.0", 'Interp 0=1 9="*(0w,2),+(0h,1)"', "Interp 0=2 3=9 4=9"),
    ],
    "parts": [
        *("Crop 9=1,2 10=-1,2147483647 11=1,2", "Crop 9=-4, 10=0, 11=-1,", "Crop 0=1 3=2 4=5 5=4"),
        *("Crop 3=-233 4=-233 5=4 6=2 7=1", "Padding 0=1 1=2 2=3 4=2", "Padding 0=1 4=1"),
    ],
    "patches": [
        *("PixelShuffle 0=2", "Reorg 0=2", "Unfold 1=3 3=2 4=1", "Tile 2=2,3", "Flip 0=1,2"),
    ],
    "statistics": [
        *("InstanceNorm 2=0", "GroupNorm 0=2 1=4 3=0", "MVN 0=1", "LRN 1=4", "LRN 0=1"),
        *("StatisticsPooling 0=1", "CumulativeSum 0=1", "GLU"),
    ],
    "shapes": [
        *("Reshape 0=-1 1=0", "Reshape 0=0 1=0 11=2 2=2", 'Reshape 6="*(0w,2),0h,-1"', "Flatten"),
        *('Reshape 6="*(0w,0h),0c"', "ShuffleChannel 0=2", "Permute 0=3", "ExpandDims 3=1,"),
    ],
}


def check(net):
    model = benday.compile(net.write(), shapes=dict.fromkeys(net.feeds, OPEN))
    for size in SIZES:
        feeds = {name: randn(4, *size, seed=seed) for seed, name in enumerate(net.feeds)}
        assert_close(model.run(feeds), net.expected(feeds))
    assert model.compilations == 1


@pytest.mark.parametrize("kind", LAYERS)
def test_one_compile_serves(kind):
    net = Net()
    for layer in LAYERS[kind]:
        if kind == "filters":
            net.add(f"{layer} 0=2 1=3 5=1 6=72", (4, 1, 1), weights=[flagged(72), raw(2)])
        else:
            net.add(layer, (4, 1, 1))
    check(net)


@pytest.mark.parametrize("back", ["Interp 0=1 5=1", "Interp 0=2 5=1", "Crop"])
def test_a_branch_that_gets_the_size_of_the_other(back):
    net = Net()
    fine, lender, coarse = net.add("Split", (4, 1, 1), outputs=3)
    coarse = net.add("Interp 0=1 1=2.0 2=2.0", net.add("Pooling 1=2 2=2", coarse))
    net.add("BinaryOp", fine, net.add(back, coarse, lender))
    check(net)


def test_a_window_that_is_longer_than_its_axis():
    """ncnn then rounds by other rules."""
    net = Net()
    net.add("Pooling 1=3 2=2", (4, 2, 9))
    model = benday.compile(net.write(), shapes={"in0": OPEN})
    with pytest.warns(match="layer1"):
        assert_close(model.run(net.feeds), net.expected())


def test_a_crop_beyond_the_axis_is_refused():
    net = Net()
    net.add("Crop 9=-4, 10=0, 11=-1,", (4, 5, 3))
    model = benday.compile(net.write(), shapes={"in0": OPEN})
    with pytest.raises(benday.Error, match="has no elements from -1"):
        model.run(net.feeds)
