#pragma once

#include "benday/Object/Object.h"

namespace llvm {
class GlobalVariable;
class Module;
} // namespace llvm

namespace benday::object {

class FunctionWriter;

/// Comes before the name of each function of the companion, `@run` included.
inline constexpr llvm::StringLiteral kCompanionPrefix = "companion.";

inline constexpr llvm::StringLiteral kConstantsName = "benday.constants";
inline constexpr llvm::StringLiteral kCompanionConstantsName = "benday.companion.constants";

/// Adds one of the request's blocks of constants. A large one stays zeros until `fillInWeights`.
llvm::GlobalVariable *addWeights(FunctionWriter &writer, const ObjectRequest &request,
                                 llvm::StringRef name, std::span<const std::byte> bytes);
void fillInWeights(llvm::MutableArrayRef<char> object, const ObjectRequest &request);

/// Adds the constants and the functions of the C interface, and makes everything else local.
void addEntryPoints(llvm::Module &module, const ObjectRequest &request);

/// Makes the function that is being written return `UnsupportedCpu` on an x86 CPU that lacks
/// something of `target`. That function then uses only the instructions that all of them have.
void requireCpu(FunctionWriter &writer, const Target &target);

/// Adds `set_learning_rate`, `save` and `load`.
void addTrainingInterface(llvm::Module &module, const Signature &signature);

/// Writes out what LLVM would otherwise call a helper for on `target`, where that helper is slow
/// or in no C library.
void expandMissingInstructions(llvm::Module &module, const Target &target);

} // namespace benday::object
