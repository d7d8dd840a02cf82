// Calls of a graph whose shapes do not follow from those of its inputs.
#pragma once

#include "benday/Session/Model.h"

#include <map>

namespace benday::session {

/// A model that is compiled in parts. Each part ends with a value that decides ranks or sequences,
/// such as the condition of a loop that changes them, and that value chooses the next part.
///
/// A call that meets a new value imports the graph again, and runs each part as the importer asks
/// for its result. So loops, branches and sequences need no logic here, and later calls that meet
/// the same values only run code.
class Parts {
public:
  /// `inputs` are the names of a call's arguments.
  Parts(ModelFile file, CompileOptions options, std::vector<std::string> inputs)
      : file(std::move(file)), options(std::move(options)), inputs(std::move(inputs)) {}

  /// Takes aligned arrays. A result may share its data with an argument. Safe on many threads.
  std::vector<Datum> run(const std::vector<Datum> &arguments, Draw draw,
                         const CompileRunner &runCompile);
  std::int64_t compilations() const { return compiledParts; }

private:
  class Trace;

  /// The arrays of a call: its arguments, and then the results of each part.
  using Slots = std::vector<Array>;

  struct Step {
    /// Null where there is nothing to compute.
    const Variant *code = nullptr;
    std::vector<std::size_t> inputs;
    /// The slot whose value chooses the next step. The last step has none.
    std::optional<std::size_t> decision;
    /// Of the last step: the slot of each result, and their arrangement with the arrays left empty.
    std::vector<std::size_t> results;
    std::vector<Datum> outputs;

    void run(Slots &slots, Draw draw) const;
    std::vector<Datum> collect(const Slots &slots) const;
  };

  /// The step before and the bytes of its decision; for a first step, null and the call's shapes.
  using Path = std::pair<const Step *, std::string>;

  /// What earlier calls have left for later ones.
  struct Memory {
    std::map<Path, Step> steps;
    /// By their text and weights, since many paths lead through the same part.
    std::map<std::string, Variant> compiled;
  };

  std::shared_ptr<Memory> currentMemory();
  const Step *find(const Memory &known, const Path &path);
  void forgetIfFull();

  ModelFile file;
  CompileOptions options;
  std::vector<std::string> inputs;

  std::atomic<std::int64_t> compiledParts = 0;
  /// Guards `memory` and its steps.
  std::mutex stepsMutex;
  std::mutex compileMutex;
  /// Each call holds on to the one whose steps it runs.
  std::shared_ptr<Memory> memory = std::make_shared<Memory>();
};

} // namespace benday::session
