// The layers that spread an image's values over their whole range.

#include "Composites.h"
#include "Windows.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

constexpr std::int64_t kLevels = 256;
constexpr double kBrightest = kLevels - 1;

static std::pair<double, double> valueRange(Call &call) {
  call.ignore({"bounding_box_format", "data_format"});
  call.trainsByDefault = true;
  const Json *range = call.find("value_range");
  if (!range || !range->is_array() || range->size() != 2)
    call.refuseValue("value_range", "save the model again");
  return {range->at(0), range->at(1)};
}

/// Keras looks along axes 1 and 2 in either data format. What is uniform there stays as it is.
static Tensor autoContrast(Call &call) {
  auto [darkest, brightest] = valueRange(call);
  Tensor x = call.input();
  requireRank(x, 4, 4);
  Tensor least = reduce("ReduceMin", x, {1, 2}, true);
  Tensor span = reduce("ReduceMax", x, {1, 2}, true) - least, above = x - least;
  return where(compare("Greater", span, 0), above / span * (brightest - darkest) + darkest, x);
}

/// [B, C, rows, columns, levels]: the level that each becomes within each tile. Counts above the
/// limit are shared among all levels.
static Tensor tileCurves(const Tensor &levels, const Ints &grid, const Ints &tile, double limit) {
  Tensor tiles = reshape(levels, 2, {grid[0], tile[0], grid[1], tile[1]});
  tiles = reshape(moveAxis(tiles, 3, 4), 4, {-1});
  GraphWriter &graph = *levels.graph;
  Sizes shape = tiles.shape;
  shape.back() = kLevels;
  Tensor zeros = node(
      "Expand",
      {scalar(graph, 0), concat({sizesOf(tiles, 0, 4), constantInts(graph, {kLevels})}, 0)}, shape);
  Tensor counts = node("ScatterElements", {zeros, tiles, fullLike(tiles, 1, DType::Float32)}, shape,
                       {{"axis", std::int64_t(4)}, {"reduction", std::string("add")}});
  auto pixels = static_cast<double>(fixedSize(tiles, 4));
  if (limit > 0) {
    Tensor kept = map("Min", {counts, limit * pixels / kLevels});
    counts = kept + reduce("ReduceMean", counts - kept, {4}, true);
  }
  Tensor sums = runningSum(counts, 4), first = slice(sums, 4, 0, 1), rest = pixels - first;
  Tensor scaled = (sums - first) * kBrightest;
  return map("Clip", {scaled / where(compare("Equal", rest, 0), 1, rest), 0, kBrightest});
}

/// Each pixel goes through the curves of the four nearest tiles, weighted by their closeness.
static Tensor adaptiveEqualization(Call &call) {
  auto [darkest, brightest] = valueRange(call);
  Tensor x = channelsFirst(call, call.input(), 2);
  double unit = (brightest - darkest) / kBrightest;
  Tensor levels = cast(map("Clip", {(x - darkest) / unit, 0, kBrightest}), DType::Int64);
  Ints grid = call.counts("tile_grid_size", 2), tile;
  Tensor padded = levels;
  for (std::int64_t axis : {2, 3}) {
    std::int64_t size = fixedSize(x, axis);
    tile.push_back((size + grid[axis - 2] - 1) / grid[axis - 2]);
    padded = padSymmetrically(padded, axis, 0, tile.back() * grid[axis - 2] - size);
  }
  Tensor curves = reshape(tileCurves(padded, grid, tile, call.number("clip_limit")), 2, {-1});

  // Along one axis: the tiles before and after each pixel, with their weights.
  auto neighbours = [&](std::int64_t axis) {
    Tensor place = cast(alongAxes(positionsAlong(x, axis), {axis}, 4), DType::Float32) /
                       double(tile[axis - 2]) -
                   0.5;
    Tensor before = map("Floor", {place}), weight = place - before;
    auto index = [&](const Tensor &at) {
      return cast(map("Clip", {at, 0, double(grid[axis - 2] - 1)}), DType::Int64);
    };
    return std::array{std::pair(index(before), 1 - weight), std::pair(index(before + 1), weight)};
  };
  Tensor y;
  auto rows = neighbours(2), columns = neighbours(3);
  for (const auto &[row, rowWeight] : rows)
    for (const auto &[column, columnWeight] : columns) {
      Tensor places = reshape((row * double(grid[1]) + column) * kLevels + levels, 2, {-1});
      Tensor found =
          node("GatherElements", {curves, places}, places.shape, {{"axis", std::int64_t(2)}});
      Tensor share = reshape(found, 2, x.shape.drop_front(2)) * rowWeight * columnWeight;
      y = y ? y + share : share;
    }
  return inLayerFormat(call, y * unit + darkest);
}

void addContrastLayers(LayerTable &layers) {
  layers.add("AutoContrast", Masks::Dropped, autoContrast);
  layers.add("ContrastLimitedAdaptiveHistogramEqualization", Masks::Dropped, adaptiveEqualization);
}

} // namespace benday::formats::keras
