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

/// What an object needs to make the constants of its first program from other weights.
struct Preparation {
  /// A stretch of bytes that `@prepare` starts from.
  struct Source {
    /// Unset for a weight that is only compared.
    std::optional<int64_t> offsetBytes;
    /// Set where no caller gives it, or where a caller must give just this.
    std::optional<Array> known;
  };

  /// In the LLVM dialect.
  mlir::ModuleOp module;
  /// First one for each tensor of the signature's `WeightInterface`.
  std::vector<Source> sources;
};

/// Prepared weights begin with a line that tells which code they are for.
inline constexpr int64_t kPreparedHeaderBytes = 64;

struct ObjectRequest {
  const Signature &signature;
  /// One for each of the signature's entries.
  ArrayRef<ObjectProgram> programs;
  /// Their first values are among the first program's constants.
  ArrayRef<MemoryPlan::State> states;
  const Target &target;
  ObjectForm form = ObjectForm::Binary;
  bool optimize = true;
  ArrayRef<MemoryPlan::Ring> rings = {};
  const Preparation *preparation = nullptr;
  /// Of one of several levels: what its names end with.
  std::string suffix = {};
  /// If set, the object leaves out the first program's constants: they are prepared here in the
  /// context.
  std::optional<int64_t> preparedOffsetBytes = std::nullopt;
};

/// One network for several CPUs of x86-64.
struct LevelsRequest {
  /// What the header says. It covers all levels.
  const Signature &signature;
  /// The best comes first.
  ArrayRef<ObjectRequest> levels;
  /// With loadable weights: those of the model's file, back to back.
  std::span<const std::byte> builtIn;
};

/// Where in `all` a check with this message is, or else their count. Among equals, `likely` wins.
size_t placeOfCheck(ArrayRef<Check> all, const Check &check, size_t likely);

/// Wraps the `@run` of each program in the functions of the signature.
std::string buildObject(const ObjectRequest &request);
/// The same with the functions of the header alone, each of which calls that of the best level.
std::string buildObject(const LevelsRequest &request);

} // namespace benday
