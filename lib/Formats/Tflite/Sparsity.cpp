// A sparse tensor is a tree with a level for each axis, and then one for each axis of its blocks.
// A level lists either all of its indices, or for each parent those that are present.

#include "File.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::formats::tflite {

namespace {

struct SparsityField {
  enum : std::uint8_t { Order, BlockedAxes, Levels };
};
struct LevelField {
  enum : std::uint8_t { IsSparse, Size, SegmentsType, Segments, IndicesType, Indices };
};

struct Level {
  std::int64_t size = 0;
  /// In the dense tensor.
  std::int64_t stride = 0;
  bool isSparse = false;
  /// The children of parent p are `indices` from `segments[p]` up to `segments[p + 1]`.
  Ints segments, indices;
};

} // namespace

static void requireSound(bool isSound) {
  if (!isSound)
    refuseDamage("its sparse indices do not fit its shape and its data");
}

/// The field before a list tells the type of its elements.
static Ints readIndices(const Table &level, int field) {
  int type = level.scalar<std::uint8_t>(field - 1);
  requireSound(type >= 1 && type <= 3);
  Table list = level.table(field);
  return type == 1   ? list.list<std::int32_t, std::int64_t>(0)
         : type == 2 ? list.list<std::uint16_t, std::int64_t>(0)
                     : list.list<std::uint8_t, std::int64_t>(0);
}

/// From the root down. For a [6, 8] in blocks of 1 x 4, they have the sizes 6, 2 and 4, and the
/// strides 8, 4 and 1.
static std::vector<Level> readLevels(const Table &sparsity, const Shape &shape) {
  Ints order = sparsity.list<std::int32_t, std::int64_t>(SparsityField::Order);
  Ints blocked = sparsity.list<std::int32_t, std::int64_t>(SparsityField::BlockedAxes);
  std::vector<Table> tables = sparsity.tables(SparsityField::Levels);
  requireSound(
      blocked.size() <= shape.size() && tables.size() == order.size() &&
      std::ranges::is_permutation(order, axisRange(0, std::ssize(shape) + std::ssize(blocked))));

  std::vector<Level> axes;
  for (auto [axis, size] : llvm::enumerate(shape))
    axes.push_back({size, elementCount(std::span(shape).subspan(axis + 1))});
  for (std::int64_t axis : blocked) {
    const Table &table = tables[llvm::find(order, std::ssize(axes)) - order.begin()];
    std::int64_t size = table.scalar<std::int32_t>(LevelField::Size);
    requireSound(axis >= 0 && axis < std::ssize(shape) && size > 0 && axes[axis].size >= size &&
                 axes[axis].size % size == 0);
    axes.push_back({size, axes[axis].stride});
    axes[axis] = {axes[axis].size / size, axes[axis].stride * size};
  }

  std::vector<Level> levels;
  for (auto [axis, table] : llvm::zip(order, tables)) {
    Level &level = levels.emplace_back(axes[axis]);
    level.isSparse = table.scalar<std::uint8_t>(LevelField::IsSparse) != 0;
    requireSound(level.isSparse || table.scalar<std::int32_t>(LevelField::Size) == level.size);
    if (level.isSparse) {
      level.segments = readIndices(table, LevelField::Segments);
      level.indices = readIndices(table, LevelField::Indices);
    }
  }
  return levels;
}

Ints placesOfElements(const Table &sparsity, const Shape &shape, std::int64_t storedCount) {
  std::vector<Level> levels = readLevels(sparsity, shape);
  // Counting first, so that no more places are listed than the file has numbers.
  std::int64_t count = 1;
  for (const Level &level : levels) {
    requireSound(!level.isSparse ||
                 (std::ssize(level.segments) == count + 1 && level.segments.front() == 0 &&
                  llvm::is_sorted(level.segments) &&
                  level.segments.back() == std::ssize(level.indices)));
    count = level.isSparse ? std::ssize(level.indices) : elementCount(Shape{count, level.size});
  }
  requireSound(count == storedCount);
  if (count == 0)
    return {};

  Ints places{0};
  for (const Level &level : levels) {
    Ints children;
    for (auto [parent, place] : llvm::enumerate(places)) {
      std::int64_t first = level.isSparse ? level.segments[parent] : 0;
      std::int64_t last = level.isSparse ? level.segments[parent + 1] : level.size;
      for (std::int64_t child = first; child < last; ++child) {
        std::int64_t index = level.isSparse ? level.indices[child] : child;
        requireSound(index >= 0 && index < level.size);
        children.push_back(place + index * level.stride);
      }
    }
    places = std::move(children);
  }
  return places;
}

} // namespace benday::formats::tflite
