// The layers by which Keras 2 holds an operation of TensorFlow. From TensorFlow 2.4 on that is a
// TFOpLambda, which names a Python function. Before, it is a TensorFlowOpLayer, which holds one
// node of a graph, with attributes and constant operands.

#include "Layer.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

using Names = std::map<std::string, std::string>;

static std::string renamed(const Names &names, const std::string &name) {
  auto found = names.find(name);
  return found == names.end() ? name : found->second;
}

/// The operation that a function or op of TensorFlow stands for.
static std::string operationOf(const std::string &function) {
  static const Names kOperations = {
      {"AddV2", "Add"},          {"BatchMatMulV2", "Matmul"}, {"ClipByValue", "Clip"},
      {"Concat", "Concatenate"}, {"ConcatV2", "Concatenate"}, {"Eq", "Equal"},
      {"Identity", "Copy"},      {"MatMul", "Matmul"},        {"Mul", "Multiply"},
      {"Ne", "NotEqual"},        {"Neg", "Negative"},         {"Pack", "Stack"},
      {"Pow", "Power"},          {"RealDiv", "Div"},          {"Realdiv", "Div"},
      {"Select", "SelectRows"},  {"SelectV2", "Where"},       {"Sub", "Subtract"},
      {"Swish", "Silu"},         {"Truediv", "Divide"}};
  llvm::StringRef name = function;
  for (const char *prefix : {"compat.v1.", "__operators__.", "math.", "nn.", "linalg.", "reduce_"})
    name.consume_front(prefix);
  std::string operation = function == "compat.v1.where"
                              ? "Select"
                              : llvm::convertToCamelFromSnakeCase(name, /*capitalizeFirst=*/true);
  operation = "ops." + renamed(kOperations, operation);
  if (!LayerTable::find(operation))
    refuse("TensorFlow's ", function, " is not supported; use built-in layers in its place");
  return operation;
}

/// An attribute as Protocol Buffers write it in JSON, as a plain value: {"i": "2"} gives 2.
static Json plainValue(const std::string &kind, const Json &value) {
  static const Names kTypes = {{"half", "float16"}, {"float", "float32"}, {"double", "float64"}};
  if (value.is_object() && value.size() == 1)
    return plainValue(value.begin().key(), value.front());
  if (value.is_array()) {
    Json items = Json::array();
    for (const Json &item : value)
      items.push_back(plainValue(kind, item));
    return items;
  }
  if (!value.is_string())
    return value;
  llvm::StringRef word = value.get_ref<const std::string &>();
  if (std::int64_t number = 0; kind == "i" && !word.getAsInteger(10, number))
    return number;
  return kind == "type" && word.consume_front("DT_") ? Json(renamed(kTypes, word.lower())) : value;
}

/// Whether an attribute only repeats the type or count of the operands, or is a note for tools.
static bool isImplied(llvm::StringRef attribute) {
  return attribute.starts_with("_") ||
         llvm::is_contained({"T", "N", "SrcT", "Tdim", "Tidx", "Tpaddings", "Tperm", "Tshape",
                             "incompatible_shape_error"},
                            attribute);
}

/// Makes options of the node's attributes, so that one which the operation does not read is
/// refused.
static void spreadAttributes(const Json &node, Json &config) {
  static const Names kOptions = {{"DstT", "dtype"},
                                 {"adj_x", "adjoint_a"},
                                 {"adj_y", "adjoint_b"},
                                 {"keep_dims", "keepdims"},
                                 {"num_split", "num_or_size_splits"},
                                 {"squeeze_dims", "axis"}};
  if (node.contains("attr"))
    for (const auto &[name, value] : node["attr"].items())
      if (!isImplied(name))
        config[renamed(kOptions, name)] = plainValue(name, value);
}

/// Makes an option of the operand in which an op takes its axes or sizes.
static void takeSetting(const std::string &op, Json &config) {
  static const Names kOptions = {{"All", "axis"},        {"Any", "axis"},     {"ConcatV2", "axis"},
                                 {"ExpandDims", "axis"}, {"Max", "axis"},     {"Mean", "axis"},
                                 {"Min", "axis"},        {"Pad", "paddings"}, {"Prod", "axis"},
                                 {"Reshape", "shape"},   {"Split", "axis"},   {"Sum", "axis"},
                                 {"Transpose", "perm"}};
  if (!kOptions.contains(op))
    return;
  std::size_t last = config.at("node_def").at("input").size() - 1;
  std::string place = op == "ConcatV2" ? text(last) : op == "Split" ? "0" : "1";
  Json &constants = config["constants"];
  if (!constants.contains(place))
    refuse("its ", kOptions.at(op), " is computed, which is not supported; give it as a constant");
  config[kOptions.at(op)] = Json(constants[place]);
  constants.erase(place);
}

void upgradeTensorFlowLayer(std::string &className, Json &config) {
  // That of the layer is always float32, and says nothing of the result.
  config.erase("dtype");
  if (className == "TensorFlowOpLayer") {
    Json node = config.at("node_def");
    takeSetting(node.at("op"), config);
    spreadAttributes(node, config);
    config["function"] = node.at("op");
    config["node_def"] = true;
  }
  className = operationOf(config.at("function"));
}

} // namespace benday::formats::keras
