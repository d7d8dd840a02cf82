// The ops of the dialect by name, for programs that look at a graph without reading MLIR.
#pragma once

#include "benday/Driver/Compiler.h"

namespace benday {

/// The ops that compute in the model once its patterns have run and its gradients are written out.
/// There is a list for each graph: the main one, then each branch and each loop's body.
std::vector<std::vector<std::string>> listOperations(const ModelFile &model,
                                                     const CompileOptions &options);

/// The operators that the importer has an entry for, by name. Each comes with its first opset, and
/// with whether gradients pass from its float outputs to its float inputs.
std::map<std::string, std::pair<std::int64_t, bool>> importedOperators();

/// Every op of the dialect.
std::vector<std::string> dialectOperations();

} // namespace benday
