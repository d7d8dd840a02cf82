// From the LLVM dialect to an object file with the C interface.
#pragma once

#include "benday/Planning/Plan.h"
#include "benday/Target/Target.h"

namespace benday {

enum class ObjectForm : std::uint8_t { LlvmText, Assembly, Binary };

struct ObjectProgram {
  /// In the LLVM dialect.
  mlir::ModuleOp module;
  /// The sizes and the read-only bytes that its `@run` takes.
  std::vector<Symbol> symbols = {};
  Array constants = {};
};

struct ObjectRequest {
  const Signature &signature;
  /// One for each of the signature's entries.
  ArrayRef<ObjectProgram> programs;
  /// Their first values are among the first program's constants.
  ArrayRef<MemoryPlan::State> states;
  const Target &target;
  ObjectForm form = ObjectForm::Binary;
  bool optimize = true;
};

/// Wraps the `@run` of each program in the functions of the signature.
std::string buildObject(const ObjectRequest &request);

} // namespace benday
