// Which code a model compiles for its calls, and keeps.
#pragma once

#include "benday/Session/Model.h"

#include <set>

namespace benday::session {

/// The first call gets code for just its shapes. One that differs gets code in which the axes that
/// have varied are symbols, and one that this cannot serve gets code in which all open axes are.
/// Where a graph cannot be compiled so, or a call's sizes fail what such code requires, that call
/// gets code for its own shapes and values.
class Variants {
public:
  /// `inputs` are those of a call, of which the first `graphInputs` are the graph's.
  Variants(const ModelFile &file, const CompileOptions &options, const std::vector<Port> &inputs,
           std::size_t graphInputs)
      : file(file), options(options), inputs(inputs), graphInputs(graphInputs) {}

  /// Takes no lock and allocates nothing.
  SharedVariant find(Arguments arguments) const;
  /// The options of the newest variant, or the model's.
  const CompileOptions &latestOptions() const;
  std::int64_t compilations() const { return compiled; }

  // The rest must take turns.

  /// Starts from all that `other` has compiled and learnt, with what `convert` makes of each
  /// variant.
  void copyFrom(const Variants &other,
                llvm::function_ref<SharedVariant(const SharedVariant &)> convert);
  /// For a model whose options leave nothing to a call.
  Outcome<SharedVariant> compileAsGiven();
  /// For a call that no variant accepts. With `exactly`, no size is left to run time.
  Outcome<SharedVariant> compileFor(Arguments arguments, bool exactly);
  /// Why the latest compile serves only one shape or value, if an earlier one did so too.
  const std::string &obstacle() const { return latestObstacle; }

private:
  enum class Openness : std::uint8_t { None, Varied, VariedButOnes, All };

  /// A list that calls read without a lock. A node outlives its variant, and its place in the list.
  struct Node {
    const std::weak_ptr<const Variant> variant;
    const CompileOptions options;
    std::atomic<Node *> older;
    /// Null once it is retired.
    SharedVariant owner;
    /// Whether it has symbols of our own choice.
    bool isGeneral = false;
    /// The shapes of the call that it was compiled for, if a call was the reason.
    std::optional<std::vector<Shape>> example = std::nullopt;
  };

  void note(Arguments arguments);
  CompileOptions optionsFor(Arguments arguments, Openness openness) const;
  std::vector<CompileOptions> candidatesFor(Arguments arguments) const;
  std::map<Symbol, std::int64_t> symbolValues(const CompileOptions &chosen,
                                              Arguments arguments) const;
  bool wouldRefuseAOne(const CompileOptions &chosen, Arguments arguments) const;
  std::string valuesIn(Arguments arguments) const;
  Outcome<SharedVariant> compileWithValues(CompileOptions chosen, Arguments arguments);
  Outcome<SharedVariant> compileExactly(Arguments arguments, bool countsFromData);
  SharedVariant add(const CompileOptions &chosen);
  void keepNewest(Arguments arguments, bool isGeneral);
  void retireIf(llvm::function_ref<bool(const Node &)> isSpare);
  void retireThoseThatNewestCovers();

  const ModelFile &file;
  const CompileOptions &options;
  const std::vector<Port> &inputs;
  std::size_t graphInputs;

  std::atomic<Node *> newest = nullptr;
  std::vector<std::unique_ptr<Node>> nodes;
  std::atomic<std::int64_t> compiled = 0;

  /// For each input, its shapes in the first few calls that needed a compile.
  std::vector<std::vector<Shape>> seen;
  /// The inputs whose values have had to be compiled in, with the first of those values.
  std::map<std::string, std::string> decisive;
  bool valuesVary = false;
  /// For each choice of symbols that has been compiled, the values that it was compiled for.
  std::map<std::string, std::set<std::string>> tried;
  /// The reason for each choice that cannot be compiled.
  std::map<std::string, std::string> refused;
  std::string latestObstacle;
};

} // namespace benday::session
