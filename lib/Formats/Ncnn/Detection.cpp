// The last layers of detectors. They decode boxes, and drop those that overlap a better one. The
// data decides how many are left, so the first axis of their results is open.

#include "Layer.h"

#include <bit>
#include <cfloat>
#include <cmath>

namespace benday::formats::ncnn {

/// Centres and extents are [..., 2], and the corners [..., 4].
static Blob cornersOf(const Blob &centres, const Blob &extents) {
  return concat({centres - extents * 0.5, centres + extents * 0.5}, -1);
}

static Blob firstPair(const Blob &x) { return narrow(x, -1, 0, 2); }
static Blob secondPair(const Blob &x) { return narrow(x, -1, 2, 2); }

/// `changes` are shifts, as shares of the extents, and then the logarithms of stretches.
static Blob movedBoxes(const Blob &centres, const Blob &extents, const Blob &changes) {
  return cornersOf(firstPair(changes) * extents + centres,
                   map("Exp", {secondPair(changes)}) * extents);
}

/// The largest `count` elements along the last axis, and their indices.
static std::pair<Blob, Blob> largestScores(const Blob &scores, const Blob &count,
                                           const Size &size) {
  Sizes shape = scores.shape;
  shape.back() = size;
  Blobs results = nodes("TopK", {scores, count}, {shape, shape});
  results[1].dtype = DType::Int64;
  return {results[0], results[1]};
}

namespace {
struct Suppression {
  float mostOverlap;
  /// A score must lie above it.
  float threshold;
  std::int64_t mostBoxes = INT32_MAX;
};
} // namespace

/// For boxes [lists, count, 4] and scores [lists, count], gives the list and the index of each box
/// that stays. Those of a list come with the best first.
static std::pair<Blob, Blob> survivors(Graph &g, const Blob &boxes, const Blob &scores,
                                       const Suppression &rule) {
  Blob chosen = node("NonMaxSuppression",
                     {boxes, unsqueeze(scores, {1}), g.ints({rule.mostBoxes}),
                      g.floats({rule.mostOverlap}), g.floats({rule.threshold})},
                     {kOpen, 3});
  chosen.dtype = DType::Int64;
  return {pick(chosen, 1, 0), pick(chosen, 1, 2)};
}

static Blob survivorsOfOneList(Graph &g, const Blob &boxes, const Blob &scores,
                               const Suppression &rule) {
  return survivors(g, unsqueeze(boxes, {0}), unsqueeze(scores, {0}), rule).second;
}

/// A row for each box: its class, counted from 1, its score and its corners.
static Blob detections(const Blob &classes, const Blob &scores, const Blob &boxes) {
  return concat({stack({cast(classes, DType::Float32) + 1, scores}, scores.rank()), boxes}, -1);
}

/// Of a single-shot detector. The inputs are the changes to the priors, the scores and the priors.
static Formula detectionOutput(Layer &layer) {
  bool isMxnet = layer.integer(0) == kUnset;
  std::int64_t declaredClasses = isMxnet ? 0 : layer.size(0, 0, 2);
  Suppression rule{.mostOverlap = layer.real(1, 0.05F), .threshold = layer.real(4, 0.5F)};
  std::int64_t mostOfClass = layer.size(2, 300), mostOfAll = layer.size(3, 100);
  std::vector variances{layer.real(5, 0.1F), layer.real(6, 0.1F), layer.real(7, 0.2F),
                        layer.real(8, 0.2F)};
  return layer.merging(3, 3, [=](Graph &g, const Blobs &in) {
    Blob table = withRank(in[2], 2);
    Blob priors = reshape(isMxnet ? table : pick(table, 0, 0), {-1, 4});
    std::int64_t count = priors.size(0).fixed();
    Blob spreads = isMxnet ? g.floats(variances) : reshape(pick(table, 0, 1), {count, 4});
    Blob boxes =
        movedBoxes((firstPair(priors) + secondPair(priors)) * 0.5,
                   secondPair(priors) - firstPair(priors), spreads * reshape(in[0], {count, 4}));
    Blob scores = isMxnet ? reshape(in[1], {namedSize(in[1], 'h').fixed(), count})
                          : moveAxis(reshape(in[1], {count, declaredClasses}), 1, 0);
    scores = narrow(scores, 0, 1, scores.size(0) - 1); // The first class is the background.

    std::int64_t each = std::min(count, mostOfClass);
    auto [best, places] = largestScores(scores, g.ints({each}), each);
    auto [classes, ranks] = survivors(g, gather(boxes, 0, places), best, rule);
    Blob chosen = classes * g.integer(each) + ranks;
    auto ofChosen = [&](const Blob &x) { return gather(reshape(x, {-1}), 0, chosen); };
    Blob kept = ofChosen(best),
         rows = detections(classes, kept, gather(boxes, 0, ofChosen(places)));
    Blob total = map("Min", {sizesOf(kept, 0, 1), g.ints({mostOfAll})});
    return gather(rows, 0, largestScores(kept, total, kOpen).second);
  });
}

/// The x and y of each cell of the last two axes, as [h, w, 2].
static Blob cellPlaces(Graph &g, const Blob &x) {
  auto along = [&](std::int64_t axis) {
    return cast(countUpTo(x.size(axis), {x}), DType::Float32);
  };
  return unsqueeze(along(-1), {1}) * g.floats({1, 0}) +
         unsqueeze(along(-2), {1, 2}) * g.floats({0, 1});
}

/// From [anchors * fields, h, w] to [anchors, h, w, fields].
static Blob fieldsOfAnchors(const Blob &x, std::int64_t anchors, std::int64_t fields) {
  requireRank(x, 3, 3);
  requireShape(x, {anchors * fields, x.size(1), x.size(2)}, "an input");
  return moveAxis(reshape(x, {anchors, fields, x.size(1), x.size(2)}), 1, 3);
}

/// The extents of the anchors of each of YOLOv3's inputs, which parameter 5 picks from parameter 4.
static std::vector<float> maskedAnchors(Layer &layer) {
  std::vector<float> all = layer.reals(4), picked;
  for (float index : layer.reals(5)) {
    // ncnn's optimizer writes the bits of these floats as integers.
    if (index >= 0x1p29F && index < 0x1p31F)
      index = std::bit_cast<float>(static_cast<std::int32_t>(index));
    if (!(index >= 0 && 2 * std::floor(index) + 1 < static_cast<float>(all.size())))
      refuse("parameter 5 picks the anchor ", index, ", which parameter 4 does not have");
    auto first = all.begin() + 2 * static_cast<std::ptrdiff_t>(index);
    picked.insert(picked.end(), first, first + 2);
  }
  return picked;
}

/// Version 2 measures its anchors in cells, and its inputs share them. Version 3 has them in
/// pixels.
static Formula yoloOutput(Layer &layer, bool isVersion3) {
  std::int64_t classes = layer.size(0, 20), anchors = layer.size(1, 5);
  Suppression rule{.mostOverlap = layer.real(3, 0.45F),
                   .threshold = std::nextafter(layer.real(2, 0.01F), -INFINITY)};
  std::size_t inputs = layer.inputCount(), perInput = 2 * anchors;
  std::vector<float> extents = isVersion3 ? maskedAnchors(layer) : layer.reals(4);
  std::vector<float> strides = isVersion3 ? layer.reals(6) : std::vector<float>(inputs, 1);
  if (extents.size() < perInput * (isVersion3 ? inputs : 1) || strides.size() < inputs)
    refuse("it should have ", anchors, " anchors", isVersion3 ? " and a scale" : "",
           " for each input");

  return layer.merging(1, Layer::kAny, [=](Graph &g, const Blobs &in) {
    Blobs lists;
    for (std::size_t index = 0; index < inputs; ++index) {
      Blob x = fieldsOfAnchors(in[index], anchors, 5 + classes);
      auto own = std::span(extents).subspan(isVersion3 ? index * perInput : 0, perInput);
      Blob cells = cast(flip(sizesOf(in[index], 1, 3), 0), DType::Float32);
      Blob boxes = cornersOf((cellPlaces(g, in[index]) + map("Sigmoid", {firstPair(x)})) / cells,
                             map("Exp", {secondPair(x)}) *
                                 g.floats({own.begin(), own.end()}, {anchors, 1, 1, 2}) /
                                 map("Floor", {cells * strides[index]}));
      Blob presence = pick(x, 3, 4), logits = narrow(x, 3, 5, classes);
      Blob best = reduce("ReduceMax", logits, {3}, false);
      Blob label = node("ArgMax", {logits}, best.shape,
                        {{"axis", std::int64_t{3}}, {"keepdims", std::int64_t{0}}});
      label.dtype = DType::Int64;
      // In version 3, this is not the product of two sigmoids that Darknet takes.
      Blob score = isVersion3 ? 1 / (1 + map("Exp", {0 - presence}) * (1 + map("Exp", {0 - best})))
                              : map("Sigmoid", {presence}) /
                                    reduce("ReduceSum", map("Exp", {logits - unsqueeze(best, {3})}),
                                           {3}, false);
      Blob rows = detections(label, score, boxes);
      lists.push_back(reshape(rows, {countOf(rows.shape.drop_back()), 6}));
    }
    Blob rows = concat(lists, 0);
    return gather(rows, 0, survivorsOfOneList(g, narrow(rows, 1, 2, 4), pick(rows, 1, 1), rule));
  });
}

/// Of Faster R-CNN: three shapes, each in three sizes.
static std::vector<float> proposalAnchors(float base) {
  std::vector<float> extents;
  for (float ratio : {0.5F, 1.F, 2.F}) {
    float width = std::round(base / std::sqrt(ratio)), height = std::round(width * ratio);
    for (float factor : {8.F, 16.F, 32.F})
      extents.insert(extents.end(), {width * factor, height * factor});
  }
  return extents;
}

/// The inputs are the scores, the changes to the anchors, and the image's height, width and scale.
static Formula proposal(Layer &layer) {
  constexpr std::int64_t kAnchors = 9;
  float stride = layer.real(0, 16), base = layer.real(1, 16), leastSize = layer.real(5, 16);
  std::int64_t mostCandidates = layer.integer(2, 6000);
  Suppression rule{layer.real(4, 0.7F), -FLT_MAX, layer.size(3, 300)};
  layer.requireInputs(3, 3);
  layer.requireOutputs(layer.outputCount() == 2 ? 2 : 1);
  return [=](Graph &g, const Blobs &in) {
    Blob changes = fieldsOfAnchors(in[1], kAnchors, 4);
    requireShape(in[0], {2 * kAnchors, changes.size(1), changes.size(2)}, "the input of scores");
    Blob image = narrow(reshape(in[2], {-1}), 0, 0, 3);
    Blob boxes = movedBoxes(cellPlaces(g, in[1]) * stride + base / 2,
                            g.floats(proposalAnchors(base), {kAnchors, 1, 1, 2}), changes);
    boxes = map("Min", {reshape(boxes, {-1, 4}), take(image, 0, {1, 0, 1, 0}) - 1});
    boxes = map("Max", {boxes, 0});
    Blob shortSide = reduce("ReduceMin", secondPair(boxes) - firstPair(boxes) + 1, {1}, false);
    Blob scores = where(compare("GreaterOrEqual", shortSide, pick(image, 0, 2) * leastSize),
                        reshape(narrow(in[0], 0, kAnchors, kAnchors), {-1}), -INFINITY);
    if (mostCandidates > 0 && mostCandidates < scores.size(0).fixed()) {
      auto [best, places] = largestScores(scores, g.ints({mostCandidates}), mostCandidates);
      scores = best;
      boxes = gather(boxes, 0, places);
    }
    Blob chosen = survivorsOfOneList(g, boxes, scores, rule);
    return Blobs{unsqueeze(gather(boxes, 0, chosen), {1}),
                 unsqueeze(gather(scores, 0, chosen), {1, 2})};
  };
}

void addDetectionLayers(LayerTable &layers) {
  layers["DetectionOutput"] = detectionOutput;
  layers["YoloDetectionOutput"] = [](Layer &l) { return yoloOutput(l, /*isVersion3=*/false); };
  layers["Yolov3DetectionOutput"] = [](Layer &l) { return yoloOutput(l, /*isVersion3=*/true); };
  layers["Proposal"] = proposal;
}

} // namespace benday::formats::ncnn
