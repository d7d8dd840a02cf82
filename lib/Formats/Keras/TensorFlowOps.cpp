// The layers by which Keras 2 holds an operation of TensorFlow. From TensorFlow 2.4 on that is a
// TFOpLambda, which names a Python function. Before, it is a TensorFlowOpLayer, which holds one
// node of a graph, with attributes and constant operands.

#include "Layer.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Base64.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

using Names = std::map<std::string, std::string>;

static std::string renamed(const Names &names, const std::string &name) {
  auto found = names.find(name);
  return found == names.end() ? name : found->second;
}

/// The operation that a function or op of TensorFlow stands for.
static std::string operationOf(const std::string &function) {
  static const Names kOperations = {{"Acos", "Arccos"},
                                    {"Acosh", "Arccosh"},
                                    {"AddV2", "Add"},
                                    {"ArgMax", "Argmax"},
                                    {"ArgMin", "Argmin"},
                                    {"Asin", "Arcsin"},
                                    {"Asinh", "Arcsinh"},
                                    {"Atan", "Arctan"},
                                    {"Atan2", "Arctan2"},
                                    {"Atanh", "Arctanh"},
                                    {"AtrousConv2d", "Conv"},
                                    {"AvgPool", "AveragePool"},
                                    {"AvgPool1d", "AveragePool"},
                                    {"AvgPool2d", "AveragePool"},
                                    {"AvgPool3D", "AveragePool"},
                                    {"AvgPool3d", "AveragePool"},
                                    {"BatchMatMul", "Matmul"},
                                    {"BatchMatMulV2", "Matmul"},
                                    {"ClipByValue", "Clip"},
                                    {"Concat", "Concatenate"},
                                    {"ConcatV2", "Concatenate"},
                                    {"Conv1d", "Conv"},
                                    {"Conv2D", "Conv"},
                                    {"Conv2d", "Conv"},
                                    {"Conv3D", "Conv"},
                                    {"Conv3d", "Conv"},
                                    {"Convolution", "Conv"},
                                    {"DepthwiseConv2d", "DepthwiseConv"},
                                    {"DepthwiseConv2dNative", "DepthwiseConv"},
                                    {"DivNoNan", "DivideNoNan"},
                                    {"Eq", "Equal"},
                                    {"ExtractImagePatches", "ExtractPatches"},
                                    {"FloorDiv", "FloorDivide"},
                                    {"FloorMod", "Mod"},
                                    {"Floordiv", "FloorDivide"},
                                    {"Floormod", "Mod"},
                                    {"Gather", "Take"},
                                    {"GatherV2", "Take"},
                                    {"Identity", "Copy"},
                                    {"IsFinite", "Isfinite"},
                                    {"IsInf", "Isinf"},
                                    {"IsNan", "Isnan"},
                                    {"L2Normalize", "Normalize"},
                                    {"MatMul", "Matmul"},
                                    {"MatrixBandPart", "BandPart"},
                                    {"MaxPool1d", "MaxPool"},
                                    {"MaxPool2d", "MaxPool"},
                                    {"MaxPool3D", "MaxPool"},
                                    {"MaxPool3d", "MaxPool"},
                                    {"MirrorPad", "Pad"},
                                    {"Mul", "Multiply"},
                                    {"Ne", "NotEqual"},
                                    {"Neg", "Negative"},
                                    {"Pack", "Stack"},
                                    {"PadV2", "Pad"},
                                    {"Pow", "Power"},
                                    {"RealDiv", "Div"},
                                    {"Realdiv", "Div"},
                                    {"ResizeBilinear", "Resize"},
                                    {"ResizeNearestNeighbor", "Resize"},
                                    {"Reverse", "Flip"},
                                    {"ReverseV2", "Flip"},
                                    {"RgbToGrayscale", "RGBToGrayscale"},
                                    {"Rint", "Round"},
                                    {"Select", "SelectRows"},
                                    {"SelectV2", "Where"},
                                    {"SeparableConv2d", "SeparableConv"},
                                    {"SplitV", "Split"},
                                    {"StridedSlice", "GetItem"},
                                    {"Sub", "Subtract"},
                                    {"Swish", "Silu"},
                                    {"TopKV2", "TopK"},
                                    {"Truediv", "Divide"},
                                    {"Unpack", "Unstack"},
                                    {"Variance", "Var"}};
  llvm::StringRef name = function;
  for (const char *prefix :
       {"compat.v1.", "__operators__.", "math.", "nn.", "linalg.", "image.", "bitwise.", "reduce_"})
    name.consume_front(prefix);
  std::string operation = function == "compat.v1.where"
                              ? "Select"
                              : llvm::convertToCamelFromSnakeCase(name, /*capitalizeFirst=*/true);
  operation = "ops." + renamed(kOperations, operation);
  // These share only their names with operations of Keras.
  bool isNamesake = llvm::is_contained(
      {"image.rot90", "image.transpose", "linalg.normalize", "linalg.trace", "nn.conv_transpose",
       "meshgrid", "strided_slice", "searchsorted", "unique", "Unique", "FFT", "IRFFT", "RFFT",
       "ScatterUpdate", "SegmentSum", "math.segment_sum", "compat.v1.scatter_update"},
      function);
  if (function == "einsum")
    refuse("Keras 2 saves tf.einsum without its operands; use EinsumDense or tf.matmul");
  if (isNamesake || !LayerTable::find(operation))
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
  if (std::vector<char> bytes; kind == "s" && !llvm::errorToBool(llvm::decodeBase64(word, bytes)))
    return std::string(bytes.begin(), bytes.end());
  return kind == "type" && word.consume_front("DT_") ? Json(renamed(kTypes, word.lower())) : value;
}

/// Whether an attribute only repeats the type or count of the operands, or is a note for tools.
static bool isImplied(llvm::StringRef attribute) {
  return attribute.starts_with("_") ||
         llvm::is_contained({"T", "N", "Index", "SrcT", "Taxis", "Tdim", "Tidx", "Tindex",
                             "Tindices", "Tlen", "Tmultiples", "Tpaddings", "Tparams", "Tperm",
                             "Tshape", "Tshift", "TI", "Tk", "incompatible_shape_error"},
                            attribute);
}

/// Makes options of the node's attributes, so that one which the operation does not read is
/// refused.
static void spreadAttributes(const Json &node, Json &config) {
  static const Names kOptions = {{"DstT", "dtype"},       {"adj_x", "adjoint_a"},
                                 {"adj_y", "adjoint_b"},  {"keep_dims", "keepdims"},
                                 {"ksizes", "sizes"},     {"num_split", "num_or_size_splits"},
                                 {"squeeze_dims", "axis"}};
  if (node.contains("attr"))
    for (const auto &[name, value] : node["attr"].items())
      if (!isImplied(name) && value != Json{{"list", Json::object()}})
        config[renamed(kOptions, name)] = plainValue(name, value);
}

/// Makes options of the operands in which an op takes its axes or sizes.
static void takeSettings(const std::string &op, Json &config) {
  // One name for each operand. It is empty for those that stay operands.
  std::vector<std::string> options;
  static const std::map<std::string, std::vector<std::string>> kOptions = {
      {"GatherV2", {"", "", "axis"}},
      {"MatrixBandPart", {"", "num_lower", "num_upper"}},
      {"MirrorPad", {"", "paddings"}},
      {"OneHot", {"", "depth", "on_value", "off_value"}},
      {"Pad", {"", "paddings"}},
      {"PadV2", {"", "paddings", "constant_values"}},
      {"Roll", {"", "shift", "axis"}},
      {"Slice", {"", "begin", "size"}},
      {"Split", {"axis"}},
      {"SplitV", {"", "num_or_size_splits", "axis"}},
      {"StridedSlice", {"", "begin", "end", "strides"}},
      {"TopKV2", {"", "k"}},
      {"Transpose", {"", "perm"}}};
  if (kOptions.contains(op)) {
    options = kOptions.at(op);
  } else if (llvm::is_contained({"All", "Any", "ArgMax", "ArgMin", "ConcatV2", "Cumprod", "Cumsum",
                                 "ExpandDims", "Max", "Mean", "Min", "Prod", "ReverseV2", "Sum"},
                                op)) {
    options.resize(std::max<std::size_t>(config.at("node_def").at("input").size(), 1));
    options.back() = "axis";
  }
  for (auto [place, option] : llvm::enumerate(options)) {
    if (option.empty())
      continue;
    Json &constants = config["constants"];
    if (!constants.contains(text(place)))
      refuse("its ", option, " is computed, which is not supported; give it as a constant");
    config[option] = Json(constants[text(place)]);
    constants.erase(text(place));
  }
}

/// Makes of a StridedSlice's options the key that Python's subscript had.
static void rewriteAsSubscript(Json &config) {
  Options options(config);
  Ints starts = options.integers("begin"), stops = options.integers("end"),
       steps = options.integers("strides");
  Json key = Json::array();
  for (auto [start, stop, step] : llvm::zip(starts, stops, steps)) {
    auto isIn = [&](const char *mask) {
      return key.size() < 32 && (options.integer(mask, 0) >> key.size() & 1);
    };
    if (isIn("ellipsis_mask"))
      key.push_back({{"class_name", "__ellipsis__"}});
    else if (isIn("new_axis_mask"))
      key.push_back(nullptr);
    else if (isIn("shrink_axis_mask"))
      key.push_back(start);
    else
      key.push_back({{"start", isIn("begin_mask") ? Json() : Json(start)},
                     {"stop", isIn("end_mask") ? Json() : Json(stop)},
                     {"step", step}});
  }
  for (const char *name : {"begin", "end", "strides", "begin_mask", "end_mask", "ellipsis_mask",
                           "new_axis_mask", "shrink_axis_mask"})
    config.erase(name);
  config["key"] = std::move(key);
}

void upgradeTensorFlowLayer(std::string &className, Json &config) {
  // That of the layer is always float32, and says nothing of the result.
  config.erase("dtype");
  if (className == "TensorFlowOpLayer") {
    Json node = config.at("node_def");
    spreadAttributes(node, config);
    takeSettings(node.at("op"), config);
    if (node.at("op") == "StridedSlice")
      rewriteAsSubscript(config);
    config["function"] = node.at("op");
    config["node_def"] = true;
  }
  className = operationOf(config.at("function"));
}

} // namespace benday::formats::keras
