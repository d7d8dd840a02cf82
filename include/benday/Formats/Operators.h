// ONNX's standard operators, as their schemas describe them.
#pragma once

#include "benday/Support/Array.h"

#include <optional>
#include <set>
#include <variant>

namespace benday {

using AttributeValue = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>,
                                    std::vector<float>, std::vector<std::string>, Array>;

struct AttributeSchema {
  std::string name;
  /// As ONNX names it: "INT", "FLOATS", "TENSOR", "GRAPH" and so on.
  std::string kind;
  bool isRequired = false;
  std::optional<AttributeValue> defaultValue;
};

struct InputSchema {
  std::string name;
  bool isOptional = false;
  /// What it takes, such as "tensor(int64)".
  std::set<std::string> types;
};

struct OperatorSchema {
  std::string type;
  /// The opset that last changed it.
  int version = 0;
  std::vector<InputSchema> inputs;
  std::vector<InputSchema> outputs;
  /// In alphabetical order.
  std::vector<AttributeSchema> attributes;
  /// Unset where a node chooses how many outputs it has.
  std::optional<int> outputCount;
};

int newestOpset();
/// The operators of `opset` that are not deprecated.
std::vector<OperatorSchema> operatorSchemas(int opset);
/// Refuses an operator that `opset` lacks.
OperatorSchema operatorSchema(const std::string &type, int opset);

} // namespace benday
