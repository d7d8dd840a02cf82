#pragma once

#include "benday/Object/Object.h"

namespace llvm {
class GlobalVariable;
class Module;
} // namespace llvm

namespace benday::object {

class FunctionWriter;

/// What the names of a program's functions and constants begin with: "benday.", and for all but the
/// first program its entry's name too.
std::string prefixOf(const ObjectRequest &request, size_t program);

/// Adds a program's constants. A large block stays zeros until `fillInWeights`.
llvm::GlobalVariable *addWeights(FunctionWriter &writer, const ObjectRequest &request,
                                 size_t program);
void fillInWeights(llvm::MutableArrayRef<char> object, const ObjectRequest &request);

/// Adds the constants and the functions of the C interface.
void addEntryPoints(llvm::Module &module, const ObjectRequest &request);

/// Makes the function that is being written return `UnsupportedCpu` on an x86 CPU that lacks
/// something of `target`. That function then uses only the instructions that all of them have.
void requireCpu(FunctionWriter &writer, const Target &target);

/// Adds `set_learning_rate`, `save` and `load`.
void addTrainingInterface(FunctionWriter &writer, const Signature &signature);

/// Adds those functions of Routines.c that the module calls.
void linkRoutines(FunctionWriter &writer);

/// Writes out what LLVM would otherwise call a helper for on `target`, where that helper is slow
/// or in no C library.
void expandMissingInstructions(llvm::Module &module, const Target &target);

} // namespace benday::object
