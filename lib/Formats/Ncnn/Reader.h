#pragma once

#include "../Readers.h"

namespace benday::ncnn {

/// Reads a .param file, and the .bin file beside it.
Reader reader();

} // namespace benday::ncnn
