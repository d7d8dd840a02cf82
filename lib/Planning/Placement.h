#pragma once

#include "Program.h"
#include "benday/Fusion/Constness.h"

namespace benday::planning {

class Rings;

/// Decides where a value is written when it is computed.
///
/// The best place is the one that a later op would copy it to: an output, a part of a
/// concatenation, the inside of a padding. Those ops still copy whatever is not there by then, so
/// a poor choice costs time but cannot change a result.
class Placement {
public:
  Placement(Program &program, const Constness &isConstant, Rings &rings)
      : program(program), isConstant(isConstant), rings(rings) {}

  /// Says that `value` will be copied to `place` at the end of `block`, and that nothing reads
  /// the place until then.
  void wish(Value value, const View &place, mlir::Block *block);
  /// The places wished for `value`, directly or through reshapes and transposes.
  SmallVector<View> wishesFor(Value value) const;
  /// Where to write `value`. If that is new memory, its axes nest as in `order`.
  View homeOf(Value value, IntsRef order = {});

  /// Where operand `index` of `op` lies within its result.
  static View partOf(ConcatOp op, unsigned index, const View &result);
  static View insideOf(PadOp op, const View &result);
  static bool hasGaps(PadOp op);

private:
  std::optional<View> allocateWithSharedBorders(PadOp op, IntsRef order);
  /// The place within a later concatenation or padding. `layout` is how `value` would like to lie.
  std::optional<View> claim(Value value, const View &layout);
  std::optional<View> claimThrough(mlir::OpOperand &use, const View &layout);

  Program &program;
  const Constness &isConstant;
  Rings &rings;
  llvm::DenseMap<Value, SmallVector<View, 1>> wishes;
  llvm::DenseMap<Value, View> homes;
};

} // namespace benday::planning
