// The form in which planning hands a program to code generation.
//
// The module has a function `@run`, a function `@prepare`, and private kernels that they call.
// A kernel is one linalg.generic on strided memrefs. If it reduces, a linalg.fill of each
// accumulator comes before that, and a generic that turns the accumulators into results comes
// after; code generation makes one loop nest of the three, with the accumulators in registers.
#pragma once

#include "benday/Support/Signature.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinOps.h"

namespace benday {

/// `@run(context, constants, extent, inputs..., outputs...)`, all but the extent as bytes.
inline constexpr llvm::StringLiteral kRunFunction = "run";
/// `@prepare(constants)`.
inline constexpr llvm::StringLiteral kPrepareFunction = "prepare";

/// With --mark-calls, each call of a kernel first stores its number in this state. It has as
/// attributes a description of its loops, and its FLOPs within one call of `@run`.
inline constexpr llvm::StringLiteral kRunningKernelState = "Profile___kernel";
inline constexpr llvm::StringLiteral kLoopsAttr = "benday.loops";
inline constexpr llvm::StringLiteral kFlopsAttr = "benday.flops";

/// A context begins with the `parallel_for` hook, its pool and the caller's floating-point mode, on
/// a cache line of their own.
inline constexpr int64_t kContextHeaderBytes = 64;

/// Up to this stride, a vector is read as a few whole ones and shuffled, and not lane by lane.
inline constexpr int64_t kMostShuffledStride = 4;

/// How a loop nest runs. The loops nest in the order of their axes.
struct Schedule {
  static constexpr int64_t kNone = -1;

  /// How many indices of each axis one pass of the innermost loop covers.
  llvm::SmallVector<int64_t> tile;
  /// The axis that vectors run along, and the elements in one.
  int64_t lanes = kNone;
  int64_t width = 1;
  /// Sets of accumulators that take turns, to hide the latency of a small tile.
  int64_t chains = 1;
  /// The reducing axis along which sums start afresh, and after how many indices.
  int64_t restartAxis = kNone;
  int64_t restartAfter = 0;
  /// 1 if the next panel of the packed terms is fetched while this one is in use.
  int64_t panelsAhead = 0;
  /// How many tiles ahead the results, and the inputs beside them, are fetched.
  int64_t tilesAhead = 0;
  /// 1 if the outermost loop runs backwards when the kernel's first index argument is odd.
  int64_t alternates = 0;
  /// The axis that threads divide, and into how many parts.
  int64_t split = kNone;
  int64_t parts = 1;

  /// It is kept as attributes of the kernel's first linalg.generic.
  void attachTo(mlir::Operation *op) const;
  /// Reports an error, and returns nothing, if the attributes are no schedule for such a nest.
  static std::optional<Schedule> of(mlir::Operation *op, int64_t parallelAxes, int64_t axisCount);
};

/// On an accumulator's linalg.fill: the vector::CombiningKind that merges partial results.
inline constexpr llvm::StringLiteral kCombineAttr = "benday.combine";

/// Where everything lies, as --benday-plan-memory leaves it.
struct MemoryPlan {
  /// Data that must be among the constants before `@prepare` runs: a named weight, or bytes.
  struct Source {
    int64_t offsetBytes = 0;
    llvm::StringRef weight;
    mlir::DenseElementsAttr bytes;
  };
  struct State {
    StateSlot slot;
    /// Where among the constants its first value is. Without one it starts as zeros.
    std::optional<int64_t> initialOffsetBytes;
  };

  int64_t contextBytes = 0;
  /// `@prepare` works on `prepareBytes`, of which `@run` reads only the first `constantBytes`.
  int64_t constantBytes = 0;
  int64_t prepareBytes = 0;
  std::vector<Source> sources;
  std::vector<State> states;

  static MemoryPlan of(mlir::ModuleOp module);
};

} // namespace benday
