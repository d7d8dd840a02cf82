// What a PopART session asks of its model.
#pragma once

#include "benday/Formats/ModelFile.h"

namespace benday {

/// The main graph's initializers, of any element type.
std::map<std::string, Array> initializersOf(const ModelFile &file);

/// As `ModelFile::serialize`, with float32 initializers in `float_data`, where PopART puts them.
/// Those that the model lacks, such as the optimizer's state, are added.
std::string serializeWithFloatData(const ModelFile &file,
                                   const std::map<std::string, Array> &initializers);

/// The model's bytes, with every ai.graphcore GroupNormalization set to strided groups.
std::string serializeWithStridedGroups(const ModelFile &file);

/// A model of one node without operands, by which to ask whether an operator is supported.
ModelFile modelOfOperator(const std::string &domain, const std::string &type, int opset);

} // namespace benday
