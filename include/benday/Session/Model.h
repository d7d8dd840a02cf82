#pragma once

#include "benday/Session/Variant.h"
#include "benday/Support/Error.h"

#include <atomic>
#include <functional>

namespace benday {

namespace session {
class Parts;
class Variants;
} // namespace session

/// An input or output of a model, as far as it is known before a call.
struct Port {
  std::string name;
  /// Always known of an input.
  std::optional<DType> dtype;
  /// Unset where even the rank is open.
  std::optional<Sizes> shape;
};

/// Runs the slow way of a call, which compiles as it goes, such that the user can interrupt it.
using CompileRunner = std::function<std::vector<Datum>(std::function<std::vector<Datum>()>)>;

/// A network that can be called in this process, from any number of threads. It compiles as calls
/// bring new shapes, and new values of inputs that decide shapes, until its code serves them all.
class Model {
public:
  /// Compiles at once unless something is left for a call to decide.
  Model(ModelFile file, CompileOptions chosen);
  ~Model();

  /// With `loadableWeights`: a model that shares this one's code. It refuses weights of other
  /// names, types or shapes, and those that differ from what is compiled in, which may be left out.
  std::shared_ptr<Model> withWeights(std::map<std::string, Array> weights) const;
  /// The same from a model of the same architecture.
  std::shared_ptr<Model> withWeightsOf(const ModelFile &other) const;

  /// See `Signature::delay`. It compiles nothing.
  std::int64_t delay() const;

  const ModelFile &file() const { return source; }
  /// The file with its nodes, as they are for the latest variant.
  ModelFile shapedFile() const;
  const CompileOptions &compileOptions() const { return options; }
  const std::optional<Optimizer> &optimizer() const { return options.optimizer; }
  const std::vector<Port> &inputs() const { return inputPorts; }
  const std::vector<Port> &outputs() const { return outputPorts; }
  /// Whether the last input is the target of a built-in loss.
  bool hasTarget() const;

  /// Refuses a call that does not pass exactly the inputs, by count or by name.
  void checkInputs(std::size_t count) const;
  void checkInputs(const std::vector<std::string> &names) const;

  /// The variant that serves every sound call, if nothing was left for a call to decide.
  const SharedVariant &onlyVariant() const { return only; }
  /// The variant for `arguments` if it has been compiled. Takes no lock and allocates nothing.
  SharedVariant findVariant(Arguments arguments) const;
  /// The same, compiled if need be. Refuses arguments that do not fit the inputs. Null if the call
  /// is one for `runInParts`. After the `failure` of a variant to serve the sizes that the data
  /// decided, it is one that leaves no size to run time.
  SharedVariant variantFor(Arguments arguments, const Error *failure = nullptr) const;
  /// How often it has made or loaded code.
  std::int64_t compilations() const;
  /// Once in its life: why it compiles again and again. Otherwise empty.
  std::string takeWarning() const;

  /// The random numbers of a new call of `variant`. No two calls get the same, on any threads.
  Draw drawFor(const Variant &variant) const {
    return variant.drawsRandomNumbers() ? nextDraw() : Draw();
  }

  /// Whether data decides ranks, or an input or output is not a tensor. Every call is then for
  /// `runInParts`.
  bool runsInParts() const { return isInParts; }
  /// Takes aligned arrays of the inputs' types.
  std::vector<Datum> runInParts(const std::vector<Datum> &data,
                                const CompileRunner &runCompile = {}) const;

  /// One call, with the arrays in the order of `inputs` and `outputs`.
  std::vector<Array> run(const std::vector<Array> &arrays) const;

private:
  /// `file` is that of `other`, with `weights` in it.
  Model(const Model &other, ModelFile file, const std::map<std::string, Array> &weights);
  void completeWeights(std::map<std::string, Array> &weights) const;

  Draw nextDraw() const { return {options.seed, draws++}; }
  void declareInputs();
  void declareOutputs();
  void prepareParts();
  std::vector<std::string> inputNames() const;
  void checkShapes(Arguments arguments) const;
  void warn(const std::string &reason) const;

  ModelFile source;
  CompileOptions options;
  std::vector<Port> inputPorts;
  std::vector<Port> outputPorts;
  /// How many of the inputs are the graph's. The target of a built-in loss follows them.
  std::size_t graphInputs = 0;
  SharedVariant only;
  std::unique_ptr<session::Variants> variants;
  /// Null where state or gradients rule parts out.
  std::shared_ptr<session::Parts> parts;
  mutable std::atomic<bool> isInParts = false;
  mutable std::atomic<std::uint64_t> draws = 0;

  /// Why it runs in parts, and the warning. `compileMutex` guards them.
  mutable std::string partsReason, warning;
  mutable std::atomic<bool> hasWarning = false, hasWarned = false;
  mutable std::mutex compileMutex;
};

} // namespace benday
