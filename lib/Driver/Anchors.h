// The step of a PopART session, whose outputs are named in PopART's way.
#pragma once

#include "benday/Autodiff/Training.h"
#include "benday/Driver/Compiler.h"
#include "benday/Support/Error.h"

namespace benday {

/// A refusal whose whole text is part of PopART's API, so that no file name goes before it.
class VerbatimError : public Error {
public:
  using Error::Error;
};

/// Asks the importer for the tensors behind `anchors`.
void requestAnchors(const ModelFile &model, ArrayRef<std::string> anchors, ImportOptions &import);

/// The watched tensors that do have a gradient of `loss`.
std::vector<std::string> anchoredGradients(const ImportedGraph &graph, Value loss,
                                           const ImportOptions &import);

/// Makes `anchors` the function's results, and drops the arguments that are then unused.
void returnAnchors(ImportedGraph &graph, ArrayRef<std::string> anchors);

/// A session's shapes are fixed, so it cannot compile a variant for each value of an input.
[[noreturn]] void refuseStreamedShape(const NeedsValues &need);

} // namespace benday
