#pragma once

#include "benday/Formats/PortQuantization.h"
#include "benday/Object/Footprint.h"
#include "benday/Support/Signature.h"

namespace benday {

/// The header of a compiled object, valid as C99 and as C++.
std::string headerText(const Signature &signature, const PortQuantizations &quantizations,
                       const std::optional<Footprint> &footprint = {});

/// `name` with an underscore for each run of characters that C does not allow in an identifier.
std::string toIdentifier(std::string_view name);

/// As "float32[steps, 1, 40]", with "?" for an open axis.
std::string describeType(const TensorInfo &tensor);

} // namespace benday
