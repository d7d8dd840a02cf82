// The boxes that a single-shot detector starts from. They depend on shapes alone, so they are
// constants.

#include "Layer.h"

#include <cmath>

namespace benday::formats::ncnn {

namespace {

/// Each pair is for x and y.
using Pair = std::array<float, 2>;

struct Priors {
  explicit Priors(Layer &layer);

  /// The extents of the boxes around one cell: in pixels as Caffe has them, or as shares of the
  /// image as MXNet has them.
  std::vector<Pair> caffeExtents() const;
  std::vector<Pair> mxnetExtents(const Pair &cells) const;
  Blob make(Graph &g, const Blobs &in) const;

  std::vector<float> leastSizes, mostSizes, ratios, variances;
  Ints imageSize;
  Pair steps;
  float offset;
  bool flips, clips, roundsStepsUp, centresOnPixels;
};

} // namespace

Priors::Priors(Layer &layer)
    : leastSizes(layer.reals(0)), mostSizes(layer.reals(1)), ratios(layer.reals(2)),
      variances{layer.real(3, 0.1F), layer.real(4, 0.1F), layer.real(5, 0.2F), layer.real(6, 0.2F)},
      imageSize{layer.integer(9), layer.integer(10)},
      steps{layer.real(11, kUnset), layer.real(12, kUnset)}, offset(layer.real(13)),
      flips(layer.flag(7, true)), clips(layer.flag(8)), roundsStepsUp(layer.flag(14)),
      centresOnPixels(layer.flag(15)) {
  if (leastSizes.empty() || (!mostSizes.empty() && mostSizes.size() != leastSizes.size()))
    refuse("it should have sizes in parameter 0, and as many or none in parameter 1");
  listable(Size(leastSizes.size()) * ratios.size());
}

std::vector<Pair> Priors::caffeExtents() const {
  std::vector<Pair> extents;
  for (std::size_t index = 0; index < leastSizes.size(); ++index) {
    float size = leastSizes[index];
    extents.push_back({size, size});
    if (!mostSizes.empty())
      extents.push_back({std::sqrt(size * mostSizes[index]), std::sqrt(size * mostSizes[index])});
    for (float ratio : ratios) {
      extents.push_back({size * std::sqrt(ratio), size / std::sqrt(ratio)});
      if (flips)
        extents.push_back({size / std::sqrt(ratio), size * std::sqrt(ratio)});
    }
  }
  return extents;
}

std::vector<Pair> Priors::mxnetExtents(const Pair &cells) const {
  if (ratios.empty())
    refuse("it should have ratios in parameter 2");
  std::vector<Pair> extents;
  auto add = [&](float size, float ratio) {
    extents.push_back({size * cells[1] / cells[0] * std::sqrt(ratio), size / std::sqrt(ratio)});
  };
  for (float size : leastSizes)
    add(size, 1);
  for (float ratio : std::span(ratios).subspan(1))
    add(leastSizes.front(), ratio);
  return extents;
}

Blob Priors::make(Graph &g, const Blobs &in) const {
  bool isMxnet = in.size() == 1 && imageSize == Ints{kUnset, kUnset} && mostSizes.empty();
  Ints counts{namedSize(in[0], 'w').fixed(), namedSize(in[0], 'h').fixed()};
  Pair cells{}, image{1, 1}, step = steps, first{};
  for (std::size_t axis : {0, 1}) {
    cells[axis] = static_cast<float>(counts[axis]);
    if (!isMxnet) {
      bool isLent = imageSize[axis] == kUnset && in.size() > 1;
      image[axis] =
          static_cast<float>(isLent ? namedSize(in[1], "wh"[axis]).fixed() : imageSize[axis]);
      if (image[axis] < 1)
        refuse("it needs the size of the image, from parameters 9 and 10 or a second input");
    }
    if (float even = image[axis] / cells[axis]; step[axis] == kUnset)
      step[axis] = roundsStepsUp && !isMxnet ? std::ceil(even) : even;
    first[axis] = offset * (centresOnPixels && !isMxnet ? step[axis] - 1 : step[axis]);
  }

  std::vector<Pair> extents = isMxnet ? mxnetExtents(cells) : caffeExtents();
  std::int64_t boxes = listable(countOf(counts) * extents.size());
  std::vector<float> values;
  for (std::int64_t box = 0; box < boxes; ++box) {
    auto [cell, kind] = std::div(box, std::ssize(extents));
    auto [row, column] = std::div(cell, counts[0]);
    for (float side : {-0.5F, 0.5F})
      for (std::size_t axis : {0, 1}) {
        float centre = first[axis] + static_cast<float>(axis == 0 ? column : row) * step[axis];
        float edge = (centre + side * extents[kind][axis]) / image[axis];
        values.push_back(clips ? std::clamp(edge, 0.F, 1.F) : edge);
      }
  }
  if (isMxnet)
    return g.floats(values);
  for (std::int64_t box = 0; box < boxes; ++box)
    values.insert(values.end(), variances.begin(), variances.end());
  return g.floats(values, {2, 4 * boxes});
}

void addPriorBoxLayer(LayerTable &layers) {
  layers["PriorBox"] = [](Layer &l) {
    return l.merging(1, 2, std::bind_front(&Priors::make, Priors(l)));
  };
}

} // namespace benday::formats::ncnn
