#pragma once

#include "benday/Object/Object.h"
#include "benday/Object/SavedLayout.h"

namespace llvm {
class Function;
class GlobalVariable;
class Module;
class Value;
} // namespace llvm

namespace benday::object {

class FunctionWriter;

/// The fields of `Header` in Routines.c, counted in words of 64 bits.
inline constexpr uint64_t kHookSlot = 0, kPoolSlot = 1, kCallerModeSlot = 2, kLatestProgramSlot = 3,
                          kWeightsSlot = 4;
/// After them, in an object with several levels: which one runs, counting from 1.
inline constexpr uint64_t kLevelSlot = 5;

inline constexpr llvm::StringLiteral kPreparePrefix = "benday.prepare.",
                                     kBuiltInName = "benday.weights";

/// What the names of a program's functions and constants begin with: "benday.", and for all but the
/// first program its entry's name too.
std::string prefixOf(const ObjectRequest &request, size_t program);

std::string nameOfConstants(const ObjectRequest &request, size_t program);
/// Adds a block of constants. A large one stays zeros until `fillInWeights`.
llvm::GlobalVariable *addWeights(FunctionWriter &writer, const ObjectRequest &request,
                                 const std::string &name, std::span<const std::byte> bytes);
void fillInWeights(llvm::MutableArrayRef<char> object, const ObjectRequest &request,
                   const std::string &name, std::span<const std::byte> bytes);

/// Adds the constants and the functions of the C interface.
void addEntryPoints(llvm::Module &module, const ObjectRequest &request);

/// Takes in the finished `code` of one level, under names of its own.
void addLevel(llvm::Module &module, std::unique_ptr<llvm::Module> code, const ObjectRequest &level);
/// After all levels, adds the functions of the C interface.
void addDispatch(llvm::Module &module, const LevelsRequest &request);

/// Makes the function that is being written return `UnsupportedCpu` on an x86 CPU that lacks
/// something of `target`. That function then uses only the instructions that all of them have.
void requireCpu(FunctionWriter &writer, const Target &target);

/// Adds `set_learning_rate`, `save` and `load`.
void addTrainingInterface(FunctionWriter &writer, const Signature &signature);
/// The constants that the routines for `layout` take: a `Layout` of Routines.c, and the preamble.
SmallVector<llvm::Value *> addLayout(FunctionWriter &writer, const SavedLayout &layout);

/// The functions that `Signature` describes. Both are null without rings.
struct RingFunctions {
  llvm::Function *settle = nullptr, *resume = nullptr;
};
RingFunctions addRingFunctions(FunctionWriter &writer, const ObjectRequest &request);
/// Adds `save_state` and `load_state`.
void addStreamInterface(FunctionWriter &writer, const Signature &signature, RingFunctions rings);

/// Adds `prepare`, `prepare_saved` and `set_weights`.
void addWeightInterface(FunctionWriter &writer, const ObjectRequest &request);

/// Adds those functions of Routines.c that the module calls.
void linkRoutines(FunctionWriter &writer);

/// Writes out what LLVM would otherwise call a helper for on `target`, where that helper is slow
/// or in no C library.
void expandMissingInstructions(llvm::Module &module, const Target &target);

} // namespace benday::object
