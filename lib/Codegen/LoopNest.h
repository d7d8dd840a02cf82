#pragma once

#include "benday/Dialect/Shapes.h"
#include "benday/Planning/Plan.h"

namespace benday::codegen {

/// An operand of a linalg.generic, as arithmetic on the indices of a flat memref.
struct MemoryStream {
  Value memory;
  int64_t offset = 0;
  /// For each axis: how far one index moves within a tile, and how far it moves the tile's origin.
  /// They differ only along the panels of a packed operand.
  SmallVector<mlir::OpFoldResult> strides;
  SmallVector<mlir::OpFoldResult> originStrides;
  /// Whether a vector may be read whole where the axis ends within it.
  bool isPadded = false;

  /// Nothing if only a call tells.
  std::optional<int64_t> stride(int64_t axis) const {
    return mlir::getConstantIntValue(strides[axis]);
  }
};

/// The linalg ops of a kernel, read as one loop nest. See Planning/Plan.h for their form.
struct LoopNest {
  struct Accumulator {
    Value start;
    vector::CombiningKind kind;
  };

  /// Null if the kernel does not reduce.
  linalg::GenericOp reduction;
  SmallVector<Accumulator> accumulators;
  /// Takes the accumulators as its first inputs, and stores the results.
  linalg::GenericOp results;
  /// The axes of `results` come first, then those that are reduced.
  SmallVector<mlir::OpFoldResult> sizes;
  Schedule schedule;
  /// Of a kernel that alternates.
  Value step;
  /// By the argument of a generic's body that reads or writes it.
  llvm::DenseMap<Value, MemoryStream> streams;

  int64_t axisCount() const { return std::ssize(sizes); }
  int64_t outerCount() const { return linalg::GenericOp(results).getNumLoops(); }

  /// Reports an error, and returns nothing, if `function` is not in the form of a kernel.
  static std::optional<LoopNest> read(func::FuncOp function);
};

} // namespace benday::codegen
