#pragma once

#include "../Readers.h"

namespace benday::formats::ncnn {

/// Reads a .param file, and the .bin file beside it.
Reader reader();

} // namespace benday::formats::ncnn
