#pragma once

#include "View.h"

#include "benday/Planning/Plan.h"
#include "benday/Target/Machine.h"

namespace benday::planning {

struct Axis {
  Axis(const Size &length, bool reduces)
      : length(length), size(Sizes(length).usual().front()), reduces(reduces) {}

  bool isFixed() const { return length.isFixed(); }

  Size length;
  /// What it usually is, which is what the estimates go by.
  int64_t size;
  bool reduces;
};

/// One tensor as a kernel reads or writes it.
struct Access {
  enum class Role : std::uint8_t {
    Term,   ///< Read at every step of the reduction.
    Input,  ///< Read once for each result.
    Output, ///< Written once for each result.
    Table,  ///< What a gather reads or a scatter writes, at a computed distance from the strides.
  };

  Role role = Role::Input;
  /// Within the nest's body.
  Operation *op = nullptr;
  View view;
  /// One for each axis of the kernel. The view's own shape and strides no longer count.
  Sizes strides;
  /// Of a table: the axis that the index runs along.
  Size tableSize = 1;
  Size tableStride;
  /// Of a packed operand: along the lanes it is cut into panels one tile wide, this far apart.
  Size panelStride;
  bool isToPack = false;
  /// Of a term: whether it could be packed just once, in `@prepare` or before a loop.
  bool isInvariant = false;
  /// Of bfloat16 weights: whether they become float32 before the sum, once they are packed.
  bool isToWiden = false;
};

/// A `plan.nest` in the form in which the passes work on it. Every layer is one of these: the
/// layers differ only in their strides, and in their scalar code.
struct Kernel {
  NestOp op;
  SmallVector<Axis> axes;
  std::vector<Access> accesses;
  SmallVector<AccumulateOp> reductions;
  WriteAtOp scatter;
  /// The axis that vectors would best run along, by the word of the op's author.
  int64_t preferredLanes = Schedule::kNone;
  /// Roughly how many vector instructions one step of the reductions takes, and one result.
  int64_t termOps = 0;
  int64_t resultOps = 0;
  /// Those of a step that only decode weights, which the rows of a tile share.
  int64_t decodeOps = 0;
  /// Whether each product takes a register before it joins its sum.
  bool addsApart = false;
  /// Whether a sum of float vectors reads terms that are narrower than it.
  bool widensFloats = false;
  /// Into how many registers each word of a dot product is unpacked.
  int64_t wordParts = 1;
  /// Those of the kind that its sums take.
  int64_t registers = 0;
  int64_t elementBytes = 4;
  /// Whether it is in `@prepare`.
  bool isConstant = false;
  Schedule schedule;

  static Kernel read(NestOp op, const mlir::SymbolTable &globals, const Machine &machine);
  /// Gives the op the axes, the accesses and the schedule as they are now.
  void store() const;

  bool isTiled() const { return schedule.tile.size() == axes.size(); }
  bool isEmpty() const;
  int64_t axisCount() const { return std::ssize(axes); }
  Ints axesThat(bool reduce) const;
  auto withRole(Access::Role role) {
    return llvm::make_filter_range(accesses, [role](Access &each) { return each.role == role; });
  }
  auto withRole(Access::Role role) const {
    return llvm::make_filter_range(accesses, [role](auto &each) { return each.role == role; });
  }
  /// As "8/4 x 64/32v sum 100": each size and its tile, with "v" for the lanes.
  std::string describe() const;
  /// Whether a value of the body may change along `axis`.
  bool variesAlong(Value value, int64_t axis) const;
  /// Of its sums of products.
  int64_t flops() const;
  /// How many times it reads each element of `access`.
  double reuseOf(const Access &access) const;
  /// About how much memory `access` touches while the axes of `fixed` stand still.
  int64_t bytesTouched(const Access &access, IntsRef fixed = {}) const;
  /// Of the terms that a loop or `@prepare` leaves as they are.
  int64_t weightBytes() const;
  /// Whether its results are one row, along `lanes`.
  bool isOneRow(int64_t lanes) const;
  int64_t bytesTouchedIn(const Buffer &buffer) const;

  /// Keeps the axes of `order`, in that order. Those left out must have size 1.
  void reorder(IntsRef order);
  /// Drops unit axes, and makes one loop of neighbours that every access runs through evenly.
  void mergeAxes(bool reducing);
  /// Nests the parallel or the reducing loops as the axes of `access` nest in memory.
  void followLayout(const Access &access, bool reducing);
  /// Nests the parallel loops as the first output lies, and merges them.
  void followOutput();
};

inline bool isSumOfProducts(AccumulateOp op) {
  return op.getCombiner() == Combiner::Sum && isProduct(op.getTerm().getDefiningOp());
}

/// Refuses a kernel that lacks its tile, or a packed operand.
void requireReady(const Kernel &kernel);

/// Makes a read or a write go through `view` with these strides.
template <typename Op>
void setPlace(Op op, const View &view, const Sizes &strides) {
  auto listOf = [](const Value &value) { return ArrayRef(&value, value ? 1 : 0); };
  op.getMemoryMutable().assign(listOf(view.buffer.memory));
  op.setGlobalAttr(view.buffer.global ? mlir::FlatSymbolRefAttr::get(view.buffer.global) : nullptr);
  op.getShiftMutable().assign(listOf(view.shift));
  op.setOffset(view.offset);
  op.setStrides(strides);
}

/// The outermost loop around `kernel` in which what `access` reads does not change, if any.
Operation *loopToLeave(const Kernel &kernel, const Access &access);
/// Whether `@prepare` could read what `access` reads.
bool isKnownBeforehand(const Kernel &kernel, const Access &access);

} // namespace benday::planning
