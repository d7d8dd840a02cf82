// The form in which planning hands a program to code generation.
//
// The module has a function `@run`, a function `@prepare`, and private kernels that they call.
// A kernel is one linalg.generic on strided memrefs. If it reduces, a linalg.fill of each
// accumulator comes before that, and a generic that turns the accumulators into results comes
// after; code generation makes one loop nest of the three, with the accumulators in registers.
#pragma once

#include "benday/Planning/PlanOps.h"
#include "benday/Support/Signature.h"

namespace benday {

/// `@run(context, constants, shelves, sizes..., inputs..., outputs...)`, all but the sizes as
/// bytes. Only one that has sizes takes `Shelves`.
inline constexpr llvm::StringLiteral kRunFunction = "run";
/// On the module: a `SizesAttr` of the symbols that are the sizes of `@run`.
inline constexpr llvm::StringLiteral kSymbolsAttr = "benday.symbols";
/// `@prepare(constants)`.
inline constexpr llvm::StringLiteral kPrepareFunction = "prepare";

/// On a cf.assert that is about sizes. If the caller's alone decide, it holds the `Check::slack`.
inline constexpr llvm::StringLiteral kSlackAttr = "benday.slack";
/// On a cf.assert: its `Check::lacksRoomFor`.
inline constexpr llvm::StringLiteral kRoomAttr = "benday.room";

/// With --mark-calls, each call of a kernel first stores its number in a state. It has as
/// attributes a description of its loops, and its FLOPs within one call of `@run`.
inline constexpr llvm::StringLiteral kLoopsAttr = "benday.loops";
inline constexpr llvm::StringLiteral kFlopsAttr = "benday.flops";

/// A context begins with the `parallel_for` hook, its pool and the caller's floating-point mode, on
/// a cache line of their own.
inline constexpr int64_t kContextHeaderBytes = 64;

/// A ring begins with the step at which its history starts, on a line of its own.
inline constexpr int64_t kRingHeaderBytes = 64;
inline constexpr int64_t kMostRingRank = 6;

/// Whether a vector with this stride moves as a few whole ones and shuffles, and not lane by lane.
inline bool isShuffled(int64_t stride, int64_t width) {
  return stride > 1 && (stride <= 4 || (stride < 8 && 2 * stride < width));
}

/// On a kernel's first linalg.generic: its `ScheduleAttr`.
inline constexpr llvm::StringLiteral kScheduleAttr = "benday.schedule";
/// On an argument of a kernel that alternates: it counts the steps.
inline constexpr llvm::StringLiteral kStepAttr = "benday.step";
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
  /// Where a history is between calls, in place of its state.
  struct Ring {
    StateSlot slot;
    int64_t offsetBytes = 0;
    int64_t axis = 0;
    /// In elements.
    std::vector<int64_t> strides;
  };

  std::vector<Symbol> symbols;
  int64_t contextBytes = 0;
  /// `@prepare` works on `prepareBytes`, of which `@run` reads only the first `constantBytes`.
  int64_t constantBytes = 0;
  int64_t prepareBytes = 0;
  std::vector<Source> sources;
  std::vector<State> states;
  std::vector<Ring> rings;
  std::vector<SizeSlot> sizes;
  Shelves shelves;
  /// The nodes and the bytes of the largest scratch buffers at the moment when the most are alive.
  std::vector<std::pair<std::string, int64_t>> peak;

  static MemoryPlan of(mlir::ModuleOp module);
  /// Tells the planning of another program to find its states here, and to leave them all alone.
  void shareStatesWith(mlir::ModuleOp module) const;
};

} // namespace benday
