#pragma once

#include "../Translation/JsonOptions.h"

namespace benday::formats::keras {

/// Parses JSON as Python writes it, with NaN and Infinity. Keras's wrappers for tuples and shapes
/// become plain lists.
Json parseJson(std::string_view source);

/// A number or nested lists of numbers, as float32, int32 or bool. It takes 64 bits if it `isWide`,
/// or for integers that need them.
Array arrayFromJson(const Json &value, bool isWide = false);

/// Whether an option of any layer acts only while Keras builds or trains the model.
bool isForKerasAlone(std::string_view key);

} // namespace benday::formats::keras
