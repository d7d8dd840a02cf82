// The one pipeline, from a model file to native code. Every refusal is a `benday::Error`.
#pragma once

#include "benday/Autodiff/Optimizer.h"
#include "benday/Formats/ModelFile.h"
#include "benday/Patterns/PatternSet.h"
#include "benday/Support/Signature.h"

#include <map>

namespace benday {

struct CompileOptions {
  /// Shapes of inputs. Each size is fixed, open or a symbol.
  std::map<std::string, Sizes> shapes;
  /// For each axis of `shapes`, the name that it was given, or "". It outlasts a fixed size.
  std::map<std::string, std::vector<std::string>> axisNames;
  /// By name: of the file's open axes, which become symbols, and of sizes that the data decides.
  std::map<std::string, std::int64_t> bounds;
  /// Whether a size that the data decides becomes a symbol, and whether it does also where it
  /// follows from small inputs alone. Otherwise the compile asks for parts, or for values.
  bool countsFromData = true;
  bool countsFromSmallInputs = true;
  /// Inputs that are fixed, and leave the signature.
  std::map<std::string, Array> constants;
  /// Inputs that arrive as bytes, which the code converts to the type that the model takes.
  std::vector<std::string> uint8;
  /// Tensors to return in place of the graph's outputs.
  std::vector<std::string> outputs;
  /// From an output to the input that takes its value in the next call. Both leave the signature.
  std::map<std::string, std::string> carry;
  /// Carries the state of every recurrent layer, and the history of every causal convolution.
  bool carryAll = false;
  /// Leaves the layout of what is carried to the compiler, so that a history can be a ring.
  bool hidesState = false;
  /// Adds `save_state` and `load_state`.
  bool streamInterface = false;
  /// Puts `@prepare` into the object, so that it can take other weights.
  bool loadableWeights = false;

  /// Starts the series of random numbers.
  std::uint64_t seed = 0;

  /// A scalar tensor, or one of the built-in losses of the first output.
  std::string loss;
  /// Tensors whose gradients follow the outputs.
  std::vector<std::string> wrt;
  /// Makes each call a training step. The trained weights are state, under their own names.
  std::optional<Optimizer> optimizer;
  /// Globs for tensors that are not trained.
  std::vector<std::string> freeze;
  /// Globs for tensors that are trained beside the layers' weights. Unset, every initializer is
  /// trained, as in PopART.
  std::optional<std::vector<std::string>> train;
  /// Makes a step whose loss or gradients are not finite change no state.
  bool skipNonFinite = false;
  /// Compiles the step's forward pass alone, as in inference, with the step's weights as state.
  bool onlyPredicts = false;
  /// With that, takes the step's inputs and returns its loss too.
  bool predictsLoss = false;
  Accumulation accumulation;
  std::optional<Ranks> ranks;
  /// Adds `predict`, `set_learning_rate`, `save` and `load` to a step whose rate is not constant.
  bool trainingInterface = false;

  /// All that a call returns, in place of the loss, the outputs and the gradients: any tensors,
  /// gradients and states, the last as they are after the call. Unneeded inputs are dropped.
  std::optional<std::vector<std::string>> results;
  /// Keeps every float initializer as state, so that it can be changed without a compile.
  bool variableWeights = false;

  PatternSet patterns;
  /// Lets products round their operands to bfloat16.
  bool roundsProducts = false;

  int threads = 1;
  /// The prefix of every symbol; a C identifier.
  std::string name = "model";
  /// An LLVM triple and CPU name. Both default to this host's.
  std::string target;
  std::string cpu;
  /// Each NAME=NUMBER replaces a field of the target's `Machine`, to try another cost model.
  std::vector<std::string> machineChanges;

  /// Makes the code keep, as a state, the index of the `KernelSite` that is running.
  bool marksKernels = false;
};

/// A place from which a kernel is called.
struct KernelSite {
  /// The source of its main op; may be empty.
  std::string node;
  /// The sizes of its loops, and of their tiles.
  std::string loops;
  /// Of its sums of products in one call of the model; 0 if only run time can tell.
  std::int64_t flops = 0;
};

struct PeakTensor {
  /// Such as `node "fc1" (Gemm, opset 17)`.
  std::string origin;
  std::int64_t bytes = 0;
};

struct CompiledObject {
  Signature signature;
  /// A relocatable object file.
  std::string bytes;
  /// With `marksKernels`.
  std::vector<KernelSite> sites = {};
  /// The largest of the scratch tensors that are alive when the first program needs the most.
  std::vector<PeakTensor> peak = {};
};

CompiledObject compile(const ModelFile &model, const CompileOptions &options);

enum class Stage : std::uint8_t { Benday, Linalg, Vector, Llvm, Asm };

/// The program as text, as it leaves `stage`.
std::string emit(const ModelFile &model, const CompileOptions &options, Stage stage);

/// What importing alone tells about a model.
struct Outline {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Of the matrix products and convolutions of one call, with every size at its bound, or if the
  /// data decides it, at a guess.
  std::int64_t flops = 0;
  /// The formulas of the caller's sizes that no call may make negative.
  Sizes slacks = {};
};

Outline outline(const ModelFile &model, const CompileOptions &options);

/// With `carryAll`, the `Signature::delay`. The sizes may be open.
std::int64_t streamDelay(const ModelFile &model, const CompileOptions &options);
/// With `carryAll`, refuses a model that cannot be streamed whatever sizes its open axes get.
void checkStreaming(const ModelFile &model, const CompileOptions &options);

/// One line for each operator of the model that benday lacks, with the nodes that use it.
std::vector<std::string> unsupportedOperators(const ModelFile &model);

} // namespace benday
