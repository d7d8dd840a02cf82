// From the LLVM dialect to an object file with the C interface.
#pragma once

#include "benday/Planning/Plan.h"
#include "benday/Target/Target.h"

namespace benday {

enum class ObjectForm : std::uint8_t { LlvmText, Assembly, Binary };

struct ObjectRequest {
  const Signature &signature;
  llvm::ArrayRef<MemoryPlan::State> states;
  /// The read-only data that `@run` takes.
  std::span<const std::byte> constants;
  const Target &target;
  ObjectForm form = ObjectForm::Binary;
  bool optimize = true;
  /// The module and the read-only data of the signature's companion.
  mlir::ModuleOp companion = nullptr;
  std::span<const std::byte> companionConstants = {};
};

/// Wraps the `@run` of a module in the LLVM dialect in the functions of the signature.
std::string buildObject(mlir::ModuleOp module, const ObjectRequest &request);

} // namespace benday
