#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Runtime/Executable.h"

#include "llvm/ADT/SmallVector.h"

#include <array>
#include <atomic>
#include <mutex>

namespace benday {

/// One input of a call: dense, row-major, naturally aligned, and of the input's element type.
struct Argument {
  std::span<const std::int64_t> shape;
  const void *data = nullptr;
};

using Arguments = std::span<const Argument>;

/// A model compiled and loaded for one choice of shapes, and of the values that decide shapes.
class Variant {
public:
  /// `inputs` are the names of a call's arguments. They may include some of `options.constants`.
  Variant(const ModelFile &file, const CompileOptions &options,
          const std::vector<std::string> &inputs);
  /// Code whose arguments are just its inputs. Its refusals name no file.
  explicit Variant(const CompiledObject &object);
  ~Variant();

  const Executable &executable() const { return code; }
  const Signature &signature() const { return code.signature(); }

  /// Whether it was compiled for `arguments`, which may be only the first few of a call.
  bool accepts(Arguments arguments) const;
  /// The values that accepted `arguments` give to the signature's symbols.
  using SymbolValues = llvm::SmallVector<std::int64_t, 8>;
  SymbolValues symbolValuesOf(Arguments arguments) const;

  /// Whether it is the forward pass of a training step.
  bool onlyPredicts() const { return isPrediction; }
  bool drawsRandomNumbers() const { return randomState != nullptr; }

  /// Runs from the initial state, in a context that no other thread is using.
  void run(Arguments arguments, std::span<void *const> outputs, Draw draw = {}) const;
  std::vector<Array> runToArrays(Arguments arguments, Draw draw) const;
  void runIn(Context &context, Arguments arguments, std::span<void *const> outputs) const;

private:
  struct Parameter {
    /// Unset for an argument that the code does not take.
    std::optional<Sizes> shape;
    /// Set where the value is compiled in.
    std::optional<Array> value;
  };

  const StateSlot *findRandomState() const;

  std::string label;
  Executable code;
  const StateSlot *randomState = findRandomState();
  bool isPrediction = false;
  std::vector<Parameter> parameters;
  /// For each input of the code, the position of its argument.
  std::vector<std::size_t> positions;

  /// Owned. There is no lock, which another thread might hold just as the process forks.
  mutable std::array<std::atomic<Context *>, 256> idleContexts = {};
};

} // namespace benday
