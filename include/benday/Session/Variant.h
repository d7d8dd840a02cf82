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
  /// The code of `other`, for weights of these names.
  Variant(const Variant &other, const std::map<std::string, Array> &weights);
  ~Variant();

  const Executable &executable() const { return code; }
  const Signature &signature() const { return code.signature(); }

  /// Whether it was compiled for `arguments`, which may be only the first few of a call.
  bool accepts(Arguments arguments) const;
  /// If they have its shapes and values, but not sizes that it can work with: the check that fails.
  const Check *findUnmet(Arguments arguments) const;
  /// The values that accepted `arguments` give to the symbols that a call gives.
  using SymbolValues = llvm::SmallVector<std::int64_t, 8>;
  SymbolValues symbolValuesOf(Arguments arguments) const;

  /// Whether it is the forward pass of a training step.
  bool onlyPredicts() const { return isPrediction; }
  bool drawsRandomNumbers() const { return randomState != nullptr; }

  /// Whether the sizes of its outputs follow from those of its inputs.
  bool knowsOutputSizes() const { return outputsAreKnown; }
  /// Whether its model has given it up, for one that serves more calls.
  bool isRetired() const { return retired; }
  void retire() const { retired = true; }

  /// Lends `work` a context that is in the initial state, and that no other thread is using.
  void withContext(Draw draw, llvm::function_ref<void(Context &)> work) const;
  /// `outputs` must have room for any sizes that the data may decide.
  void runIn(Context &context, Arguments arguments, std::span<void *const> outputs) const;
  std::vector<Array> runToArrays(Context &context, Arguments arguments) const;
  std::vector<Array> runToArrays(Arguments arguments, Draw draw) const;

private:
  struct Parameter {
    /// Unset for an argument that the code does not take.
    std::optional<Sizes> shape;
    /// Set where the value is compiled in.
    std::optional<Array> value;
  };

  const StateSlot *findRandomState() const;
  std::vector<const Check *> findRequirements() const;

  bool hasShapesOf(Arguments arguments, const SymbolValues &values) const;
  const Check *findUnmet(const SymbolValues &values) const;
  /// Calls `outputsFor` with what `Context::reserve` returns, for each try.
  void
  run(Context &context, Arguments arguments,
      llvm::function_ref<std::span<void *const>(std::span<const std::int64_t>)> outputsFor) const;

  std::string label;
  Executable code;
  const StateSlot *randomState = findRandomState();
  bool isPrediction = false;
  bool outputsAreKnown = true;
  mutable std::atomic<bool> retired = false;
  /// The checks that a caller's sizes alone decide.
  std::vector<const Check *> requirements = findRequirements();
  std::vector<Parameter> parameters;
  /// For each input of the code, the position of its argument.
  std::vector<std::size_t> positions;

  /// Owned. There is no lock, which another thread might hold just as the process forks.
  mutable std::array<std::atomic<Context *>, 256> idleContexts = {};
};

using SharedVariant = std::shared_ptr<const Variant>;

} // namespace benday
