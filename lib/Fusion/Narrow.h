#pragma once

#include "benday/Dialect/Tensor.h"

namespace benday::fusion {

/// A tensor that is `(values - zero) * scale` for narrower `values`.
///
/// The parameters have the rank of the values, and along each axis a size that divides theirs: each
/// element serves that many neighbours. So a scale of [8, 1] for values of [8, 64] is one for each
/// row, and one of [8, 2] is one for each 32 of a row.
struct Narrow {
  Tensor values;
  /// Null for integers that are only widened, and both null for floats.
  Tensor scale, zero;

  /// Looks through views, concatenation and padding with zeros, which it applies to the values.
  static std::optional<Narrow> of(Tensor x);

  bool isQuantized() const { return static_cast<bool>(scale); }
  bool fitsBytes() const { return !values.isFloat() && infoOf(values.dtype()).bits <= 8; }
  bool hasBlocks() const;
  bool isUniformAlong(IntsRef axes) const;
  bool isUniform() const { return isUniformAlong(axisRange(0, values.rank())); }

  /// With an element of the parameters for each one that a block has.
  Narrow withoutBlocks() const;
  /// These two need it to be without blocks. The first is `values - zero` as int32.
  Tensor centred() const;
  Tensor widened() const;

  /// With `view` applied to the values and to each parameter.
  Narrow mapped(llvm::function_ref<Tensor(Tensor)> view) const;
  /// With `change` applied to each parameter alone, or nothing if it gives null for one.
  std::optional<Narrow> withParameters(llvm::function_ref<Tensor(Tensor)> change) const;
};

/// `x` without what its broadcasts repeat: of the same rank, but of size 1 where nothing changes.
Tensor withoutRepeats(Tensor x);
/// Each element of `x` so many times in a row that the sizes, which must divide, are `shape`.
Tensor repeatTo(Tensor x, const Sizes &shape);
/// Whether two results of `withoutRepeats` are surely equal.
bool areSame(Tensor a, Tensor b);
/// The number that fills `x`, if it is such a constant.
std::optional<double> numberIn(Tensor x);

/// Offers each op to `rewrite`, in order, with a builder before it. A result replaces the op.
void replaceEachOp(Operation *function, llvm::function_ref<Tensor(Builder &, Operation *)> rewrite);

} // namespace benday::fusion
