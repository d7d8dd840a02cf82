// Picks the best boxes of a detector, and drops those that overlap a better one.

#include "Call.h"

#include "flatbuffers/flexbuffers.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace benday::formats::tflite {

constexpr double kNoScore = -std::numeric_limits<double>::infinity();

namespace {

/// The corners of each box, as four vectors.
struct Boxes {
  Tensor top, left, bottom, right;

  Tensor area() const { return (bottom - top) * (right - left); }
  Boxes at(const Tensor &indices) const {
    return {take(top, 0, indices), take(left, 0, indices), take(bottom, 0, indices),
            take(right, 0, indices)};
  }
};

/// The options of TFLite_Detection_PostProcess, which are a FlexBuffer.
class DetectionOptions {
public:
  explicit DetectionOptions(std::span<const std::byte> bytes);

  double number(const std::string &name, std::optional<double> fallback = {});
  std::int64_t count(const std::string &name, std::optional<double> fallback = {});
  /// Refuses those that have not been asked for.
  void finish() const;

private:
  std::map<std::string, double> unread;
};

} // namespace

DetectionOptions::DetectionOptions(std::span<const std::byte> bytes) {
  // The copy is aligned. Nothing sound is longer, and verifying could take long.
  constexpr std::size_t kMostBytes = 1 << 16;
  const auto *first = reinterpret_cast<const std::uint8_t *>(bytes.data());
  std::vector<std::uint8_t> copy(first, first + std::min(bytes.size(), kMostBytes)), seen;
  if (copy.size() < bytes.size() || !flexbuffers::VerifyBuffer(copy.data(), copy.size(), &seen) ||
      !flexbuffers::GetRoot(copy).IsMap())
    refuseDamage("its options cannot be read");
  flexbuffers::Map all = flexbuffers::GetRoot(copy).AsMap();
  for (std::size_t index = 0; index < all.size(); ++index) {
    flexbuffers::Reference key = all.Keys()[index], value = all.Values()[index];
    // Those with an underscore are notes of the converter's to itself.
    if (!key.IsKey() || key.AsKey()[0] != '_')
      unread[key.AsKey()] = value.IsBool()        ? value.AsBool()
                            : value.IsFloat()     ? value.AsDouble()
                            : value.IsIntOrUint() ? static_cast<double>(value.AsInt64())
                                                  : std::nan("");
  }
}

double DetectionOptions::number(const std::string &name, std::optional<double> fallback) {
  auto entry = unread.extract(name);
  if (entry ? std::isnan(entry.mapped()) : !fallback)
    refuseDamage(text("it has no number for the option ", name));
  return entry ? entry.mapped() : *fallback;
}

std::int64_t DetectionOptions::count(const std::string &name, std::optional<double> fallback) {
  double value = number(name, fallback);
  if (value < 1 || value > INT32_MAX)
    refuseDamage(text("its option ", name, " is ", value));
  return static_cast<std::int64_t>(value);
}

void DetectionOptions::finish() const {
  if (!unread.empty())
    refuse("it sets the option ", unread.begin()->first,
           ", which benday does not know; convert the model without it");
}

/// The intersection over the union. It is 0 for a box without area.
static Tensor overlap(const Boxes &a, const Boxes &b) {
  auto extent = [](const Tensor &aLow, const Tensor &aHigh, const Tensor &bLow,
                   const Tensor &bHigh) {
    return map("Relu", {map("Min", {aHigh, bHigh}) - map("Max", {aLow, bLow})});
  };
  Tensor shared =
      extent(a.top, a.bottom, b.top, b.bottom) * extent(a.left, a.right, b.left, b.right);
  return where(compare("Greater", shared, 0), shared / (a.area() + b.area() - shared), 0);
}

/// Takes the best box `count` times, in each row of `scores`. After each, `lower` gives the others'
/// new scores from their old ones and their overlaps with it. Gives the indices and the scores of
/// those taken, as [rows, count]. Where none was left, the score is `kNoScore`.
static std::pair<Tensor, Tensor>
takeBestBoxes(const Boxes &boxes, const Tensor &scores, const Tensor &count, const Size &size,
              llvm::function_ref<Tensor(const Tensor &, const Tensor &)> lower) {
  Tensor places = placesAlong(scores, 1);
  Tensors results = scan({scores}, {countUpTo(count, size)}, /*isReversed=*/false,
                         [&](const Tensors &states, const Tensors &) {
                           const Tensor &left = states.front();
                           Tensor best = placeOfExtreme("ArgMax", left, 1);
                           Tensor column = unsqueeze(best, {1});
                           Tensor next = where(compare("Equal", places, column), kNoScore,
                                               lower(left, overlap(boxes.at(column), boxes)));
                           return Tensors{next, best, reduce("ReduceMax", left, {1}, false)};
                         });
  return {transpose(results[1], {1, 0}), transpose(results[2], {1, 0})};
}

static Tensor isFound(const Tensor &scores) { return compare("Greater", scores, kNoScore); }

static Tensor countOfTrue(const Tensor &flags, bool keepsAxis) {
  return reduce("ReduceSum", cast(flags, DType::Int32), {0}, keepsAxis);
}

/// The fifth version lowers the scores of boxes that overlap a little, if its sigma is positive.
static Tensors nonMaxSuppression(bool isSoft, Call &call) {
  auto parameter = [&](std::size_t index) {
    Tensor x = call.real(index);
    return regroup(x, 0, x.rank(), {});
  };
  Tensor corners = call.real(0), scores = call.real(1);
  requireRank(corners, 2, 2);
  requireRank(scores, 1, 1);
  auto corner = [&](const char *type, std::int64_t axis) {
    return map(type, {pick(corners, 1, axis), pick(corners, 1, axis + 2)});
  };
  Boxes boxes{corner("Min", 0), corner("Min", 1), corner("Max", 0), corner("Max", 1)};
  Tensor mostOverlap = parameter(3), leastScore = parameter(4);
  Tensor sigma = isSoft ? parameter(5) : Tensor();
  auto aboveLeast = [&](const Tensor &x) {
    return where(compare("Greater", x, leastScore), x, kNoScore);
  };
  auto [indices, best] =
      takeBestBoxes(boxes, unsqueeze(aboveLeast(scores), {0}), call.index(2),
                    call.knownInts(2) ? std::max<std::int64_t>(call.integer(2), 0) : kOpen,
                    [&](Tensor left, const Tensor &overlaps) {
                      if (sigma) {
                        Tensor rate = where(compare("Greater", sigma, 0), -0.5 / sigma, 0);
                        left = aboveLeast(left * map("Exp", {rate * overlaps * overlaps}));
                      }
                      return where(compare("Less", overlaps, mostOverlap), left, kNoScore);
                    });
  Tensor found = squeeze(isFound(best), {0});
  Tensors results{where(found, cast(squeeze(indices, {0}), DType::Int32), 0)};
  if (isSoft)
    results.push_back(where(found, squeeze(best, {0}), 0));
  results.push_back(countOfTrue(found, /*keepsAxis=*/false));
  return results;
}

/// Each anchor is a centre, a height and a width. An encoding shifts and stretches it.
static Boxes decodeBoxes(Call &call, DetectionOptions &options) {
  Tensor encodings = call.real(0), anchors = call.real(2);
  requireRank(encodings, 3, 3);
  requireRank(anchors, 2, 2);
  encodings = regroup(encodings, 0, 2, {-1});
  auto edges = [&](std::int64_t axis, const char *shift, const char *stretch) {
    Tensor size = pick(anchors, 1, axis + 2);
    Tensor centre =
        pick(encodings, 1, axis) / options.number(shift) * size + pick(anchors, 1, axis);
    Tensor half = 0.5 * map("Exp", {pick(encodings, 1, axis + 2) / options.number(stretch)}) * size;
    return std::pair(centre - half, centre + half);
  };
  auto [top, bottom] = edges(0, "y_scale", "h_scale");
  auto [left, right] = edges(1, "x_scale", "w_scale");
  return {top, left, bottom, right};
}

/// Gives the boxes, classes and scores of the detections, and their count. The regular way
/// suppresses within each class. The fast one goes by each box's best class.
static Tensors detect(Call &call) {
  DetectionOptions options(call.op.customOptions);
  Boxes boxes = decodeBoxes(call, options);
  std::int64_t classCount = options.count("num_classes"), most = options.count("max_detections");
  std::int64_t perBox = options.count("max_classes_per_detection");
  bool isRegular = options.number("use_regular_nms", 0) != 0;
  double perClass = options.number("detections_per_class", 100);
  double leastScore = options.number("nms_score_threshold");
  double mostOverlap = options.number("nms_iou_threshold");
  options.finish();

  // The first class may be the background.
  Tensor scores = call.real(1);
  requireRank(scores, 3, 3);
  if (Size given = scores.size(2);
      given.isFixed() && given != classCount && given != classCount + 1)
    refuseDamage(text("it has scores for ", given, " classes, not ", classCount));
  scores = slice(regroup(scores, 0, 2, {-1}), 1, -classCount, {});
  scores.shape[1] = classCount;
  auto integer = [&](std::int64_t value) {
    return scalar(call.graph, static_cast<double>(value), DType::Int64);
  };
  auto takeBest = [&](const Tensor &rows, std::int64_t count) {
    return takeBestBoxes(boxes, where(compare("Less", rows, leastScore), kNoScore, rows),
                         integer(count), count, [&](const Tensor &left, const Tensor &overlaps) {
                           return where(compare("Greater", overlaps, mostOverlap), kNoScore, left);
                         });
  };

  // The first three are [detections, classes of each].
  Tensor chosen, classes, best, found;
  if (isRegular) {
    if (perClass < 1)
      refuseDamage(text("its option detections_per_class is ", perClass));
    auto each = static_cast<std::int64_t>(std::min(perClass, static_cast<double>(most)));
    auto [indices, all] = takeBest(transpose(scores, {1, 0}), each);
    std::int64_t count = std::min(most, each * classCount);
    auto [values, places] = largest(regroup(all, 0, 2, {-1}), integer(count), count);
    chosen = unsqueeze(take(regroup(indices, 0, 2, {-1}), 0, places), {1});
    classes = unsqueeze(places / static_cast<double>(each), {1});
    best = unsqueeze(values, {1});
    found = isFound(best);
  } else {
    auto [indices, values] =
        takeBest(unsqueeze(reduce("ReduceMax", scores, {1}, false), {0}), most);
    std::int64_t count = std::min(perBox, classCount);
    std::tie(best, classes) =
        largest(take(scores, 0, squeeze(indices, {0})), integer(count), count);
    chosen = transpose(indices, {1, 0}) + 0 * classes;
    found = isFound(transpose(values, {1, 0}));
  }

  // Zeros fill the places without a detection.
  auto listed = [&](const Tensor &x) {
    Tensor y = where(found, cast(x, DType::Float32), 0);
    if (!isRegular)
      y = pad(y, {1}, {0, perBox - y.size(1).fixed()});
    y = regroup(y, 0, 2, {1, -1});
    return pad(y, {1}, {0, most * perBox - y.size(1).fixed()});
  };
  Boxes kept = boxes.at(chosen);
  Tensors corners;
  for (const Tensor &corner : {kept.top, kept.left, kept.bottom, kept.right})
    corners.push_back(unsqueeze(listed(corner), {2}));
  return {concat(corners, 2), listed(classes), listed(best),
          cast(countOfTrue(squeeze(found, {1}), /*keepsAxis=*/true), DType::Float32)};
}

void addDetectionOperators(OperatorTable &ops) {
  ops.add("NON_MAX_SUPPRESSION_V4", std::bind_front(nonMaxSuppression, /*isSoft=*/false));
  ops.add("NON_MAX_SUPPRESSION_V5", std::bind_front(nonMaxSuppression, /*isSoft=*/true));
  ops.addCustom("TFLite_Detection_PostProcess", detect);
}

} // namespace benday::formats::tflite
