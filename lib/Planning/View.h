#pragma once

#include "benday/Dialect/Shapes.h"
#include "benday/Dialect/Upstream.h"

namespace benday::planning {

/// A run of bytes: an argument or a scratch allocation of `@run`, or else a global.
struct Buffer {
  Value memory;
  memref::GlobalOp global;
  /// Whether `@prepare` can read it.
  bool isConstant = false;

  /// Of `memory`: for the usual sizes, and as a formula.
  int64_t bytes() const { return mlir::cast<mlir::MemRefType>(memory.getType()).getNumElements(); }
  Size exactBytes() const;
  bool operator==(const Buffer &) const = default;
};

/// Where the elements of a tensor are. Element `i` is at `shift + offset + dot(i, strides)`.
///
/// A tensor is laid out for the sizes of each call, so strides are formulas where sizes are.
/// An axis of size 1 has stride 0, so that equal places compare equal.
struct View {
  enum class Source : std::uint8_t {
    Memory,   ///< That element of `buffer`.
    Splat,    ///< `splat`, wherever.
    Position, ///< That number itself. This is `benday.iota`.
    Extent,   ///< The size `number`, wherever.
  };

  Source source = Source::Memory;
  Buffer buffer;
  mlir::TypedAttr splat;
  Size number;
  mlir::Type element;
  Sizes shape;
  Sizes strides;
  Size offset;
  /// An index known only at run time, such as that of a loop's step. May be null.
  Value shift;

  bool operator==(const View &) const = default;

  bool inMemory() const { return source == Source::Memory; }
  int64_t rank() const { return std::ssize(shape); }
  /// The axes from the outermost in memory to the innermost.
  Ints order() const;

  View transposed(IntsRef perm) const;
  View broadcastTo(const Sizes &result) const;
  View sliced(const Sizes &starts, IntsRef steps, const Sizes &sizes) const;
  View narrowed(int64_t axis, const Size &start, const Size &size) const;
  View windowed(WindowOp op) const;
  /// Nothing if the elements do not lie so that strides can say it.
  std::optional<View> reshaped(const Sizes &result) const;
  /// The same memory as wider integers. Nothing unless the last axis lies in whole, aligned ones.
  std::optional<View> inWords(mlir::Type word) const;
  /// Of the result of a reshape or a transpose: the same memory, seen as that op's operand.
  std::optional<View> undo(Operation *op) const;
  /// The same source, under another shape and other strides.
  View with(const Sizes &newShape, const Sizes &newStrides) const;
};

/// How far a stride usually moves, in either direction.
int64_t usualDistance(const Size &stride);
/// The strides of a tensor without gaps whose axes nest as in `order`, by default row-major.
Sizes denseStrides(const Sizes &shape, IntsRef order = {});
int64_t bytesOf(mlir::Type element);

} // namespace benday::planning
