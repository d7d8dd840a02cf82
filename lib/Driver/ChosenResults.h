// `CompileOptions::results`: a function that returns any tensors, gradients or states.
#pragma once

#include "benday/Autodiff/Training.h"
#include "benday/Driver/Compiler.h"

namespace benday::driver {

/// Asks the importer for the tensors behind `results`.
void requestResults(const ModelFile &model, ArrayRef<std::string> results, ImportOptions &import);

/// The watched tensors that do have a gradient of `loss`.
std::vector<std::string> gradientsAmongResults(const ImportedGraph &graph, Value loss,
                                               const ImportOptions &import);

/// Makes the function return just `results`, and drops the arguments that are then unused.
void returnOnly(ImportedGraph &graph, ArrayRef<std::string> results);

} // namespace benday::driver
