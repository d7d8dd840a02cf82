#pragma once

#include "../Readers.h"

namespace benday::formats::tflite {

/// For the `.tflite` files of LiteRT, which was TensorFlow Lite.
Reader reader();
TranslatedModel translateFile(std::string bytes, const std::string &signatureName = "");

} // namespace benday::formats::tflite
