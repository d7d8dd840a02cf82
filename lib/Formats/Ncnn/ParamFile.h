// The text of a .param file, with no knowledge of what any layer means.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace benday::formats::ncnn {

struct Parameter {
  /// The value as it is written, less any quotes.
  std::string spelling;
  /// One number, or the elements of an array. Empty for a string.
  std::vector<double> numbers;
  bool isString = false;
};

struct LayerText {
  std::string type;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<int, Parameter> parameters;

  /// As `layer "conv1" (Convolution)`, for messages.
  std::string description() const;
};

std::vector<LayerText> parseParamFile(std::string_view contents);

} // namespace benday::formats::ncnn
