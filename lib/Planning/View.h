#pragma once

#include "benday/Dialect/Shapes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace benday::planning {

/// A run of bytes: an argument or a scratch allocation of `@run`, or else a global.
struct Buffer {
  Value memory;
  mlir::memref::GlobalOp global;
  /// Whether `@prepare` can read it.
  bool isConstant = false;

  bool operator==(const Buffer &) const = default;
};

/// Where the elements of a tensor are. Element `i` is at `shift + offset + dot(i, strides)`.
///
/// Strides are always fixed: a tensor with the run-time extent is laid out for the extent's bound.
/// An axis of size 1 has stride 0, so that equal places compare equal.
struct View {
  enum class Source : std::uint8_t {
    Memory,   ///< That element of `buffer`.
    Splat,    ///< `splat`, wherever.
    Position, ///< That number itself. This is `benday.iota`.
    Extent,   ///< The run-time extent, wherever.
  };

  Source source = Source::Memory;
  Buffer buffer;
  mlir::TypedAttr splat;
  mlir::Type element;
  Ints shape;
  Ints strides;
  int64_t offset = 0;
  /// An index known only at run time, such as that of a loop's step. May be null.
  Value shift;

  bool operator==(const View &) const = default;

  bool inMemory() const { return source == Source::Memory; }
  int64_t rank() const { return std::ssize(shape); }
  /// The axes from the outermost in memory to the innermost.
  Ints order() const;

  View transposed(IntsRef perm) const;
  View broadcastTo(IntsRef result) const;
  /// Starts along the run-time extent must not be negative.
  View sliced(IntsRef starts, IntsRef steps, IntsRef sizes) const;
  View narrowed(int64_t axis, int64_t start, int64_t size) const;
  View windowed(WindowOp op) const;
  /// Nothing if the elements do not lie so that strides can say it.
  std::optional<View> reshaped(IntsRef result, int64_t bound) const;
  /// Of the result of a reshape or a transpose: the same memory, seen as that op's operand.
  std::optional<View> undo(Operation *op, int64_t bound) const;
  /// The same source, under another shape and other strides.
  View with(IntsRef newShape, IntsRef newStrides) const;
};

/// `shape`, with `bound` in place of the run-time extent.
Ints atBound(IntsRef shape, int64_t bound);
/// The strides of a tensor without gaps whose axes nest as in `order`, by default row-major.
Ints denseStrides(IntsRef shape, int64_t bound, IntsRef order = {});
int64_t bytesOf(mlir::Type element);

} // namespace benday::planning
