// From options as a user gives them to options that the compiler takes.
#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Formats/WeightChoice.h"

namespace benday {

/// Sets the shape of `input`. An axis is a size, "steps:512" for a symbol and its bound,
/// or "-1" to leave it open.
void setShape(CompileOptions &options, const std::string &input,
              const std::vector<std::string> &axes);

/// To "float32" or "bfloat16".
void setPrecision(CompileOptions &options, const std::string &name);

void setBound(CompileOptions &options, const std::string &name, std::int64_t bound);
/// Lets `change` edit each axis of the inputs that are not constant. `name` is the file's, or
/// empty.
using AxisChange = llvm::function_ref<void(const std::string &input, std::size_t axis,
                                           const std::string &name, Size &size)>;
void changeAxes(const ModelFile &model, CompileOptions &options, AxisChange change);
/// Gives a symbol to each open axis whose name in the file has a bound, or is that of an axis with
/// a symbol, such as the batch of a second input. Refuses a bound that names nothing.
void spreadSymbols(const ModelFile &model, CompileOptions &options);
/// The same, and an axis of a carried input that no call gives becomes one along which it grows.
CompileOptions withSizesResolved(const ModelFile &model, CompileOptions options);

/// Those of `options.shapes`.
std::vector<Symbol> symbolsOf(const CompileOptions &options);

/// `model` with its nodes, for the shapes and constants of `options`.
ModelFile shapedFor(const ModelFile &model, const CompileOptions &options);

/// What a training step with these options does with each of the model's tensors. Refuses a choice
/// that leaves nothing to train.
WeightChoice weightChoiceFor(const ModelFile &model, const CompileOptions &options);
[[noreturn]] void refuseForLackOfWeights(const WeightChoice &choice);
/// What to tell the user once before training with these options.
std::vector<std::string> trainingWarnings(const ModelFile &model, const CompileOptions &options);

/// The outputs of a step less its named loss, unless that is the only one.
std::vector<std::string> outputsBesideLoss(const ModelFile &model, const CompileOptions &options);
/// The inputs that a prediction with these options does without, since only the loss reads them.
std::set<std::string> inputsOfLossAlone(const ModelFile &model, const CompileOptions &options);

/// As `"a", "b"`, for messages.
template <typename Tensors>
std::string quotedNames(const Tensors &tensors) {
  std::string names;
  for (const auto &tensor : tensors)
    names += (names.empty() ? "\"" : ", \"") + tensor.name + '"';
  return names.empty() ? "none" : names;
}

/// With `trialSize` for each axis that the file leaves open, unless they fix it at two or more.
CompileOptions withTrialSizes(const ModelFile &model, const CompileOptions &options,
                              const Size &trialSize);

} // namespace benday
