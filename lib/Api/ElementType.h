#pragma once

#include "benday/Network.h"
#include "benday/Support/Array.h"

namespace benday::api {

detail::ElementType elementTypeFor(DType dtype);
/// As "float32".
std::string nameOf(detail::ElementType type);

} // namespace benday::api
