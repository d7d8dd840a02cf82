#include "WeightRoles.h"

#include "../GraphWalk.h"
#include "../TensorData.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

namespace benday::formats {

static bool isA(const onnx::NodeProto *node, std::initializer_list<std::string_view> types) {
  return node && llvm::is_contained(types, node->op_type());
}

static bool isNormalization(const onnx::NodeProto *node) {
  return node && node->op_type().ends_with("Normalization");
}

static bool hasInput(const onnx::NodeProto &node, int index) {
  return index < node.input_size() && !node.input(index).empty();
}

WeightRoles::WeightRoles(const onnx::ModelProto &model, const std::vector<StoredTensor> &stored) {
  for (const StoredTensor &tensor : stored)
    storedShapes.try_emplace(tensor.nameInGraph, tensor.shape);
  fixed.insert("");
  forEachGraph(model.graph(), [&](const onnx::GraphProto &graph) {
    for (const onnx::TensorProto &tensor : graph.initializer())
      fixed.insert(tensor.name());
    for (const onnx::NodeProto &node : graph.node()) {
      for (int index : llvm::seq(node.input_size()))
        readers[node.input(index)].push_back({&node, index});
      for (const std::string &output : node.output())
        producers.insert({output, &node});
      // A branch or a body may read more than the node's inputs.
      if (llvm::none_of(node.attribute(), std::mem_fn(&onnx::AttributeProto::has_g)) &&
          llvm::all_of(node.input(), [&](const std::string &name) { return fixed.contains(name); }))
        fixed.insert_range(node.output());
    }
  });
}

static bool passesGradient(const onnx::NodeProto &node, int index) {
  if (isA(&node, {"Shape", "Size", "ArgMax", "ArgMin", "NonZero", "Equal", "Less", "LessOrEqual",
                  "Greater", "GreaterOrEqual", "IsNaN", "IsInf", "Detach", "Bernoulli", "EyeLike",
                  "RandomNormalLike", "RandomUniformLike"}))
    return false;
  if (const onnx::AttributeProto *to = findAttribute(node, "to"); to && isA(&node, {"Cast"}))
    return findDType(static_cast<int>(to->i())) &&
           findDType(static_cast<int>(to->i()))->kind == 'f';
  if (isA(&node, {"BatchNormalization"}))
    return index < 3;
  return index == 0 || !isA(&node, {"Resize", "Upsample", "Dropout", "CastLike"});
}

llvm::StringSet<> WeightRoles::sourcesOf(const std::string &loss) const {
  llvm::StringSet<> sources;
  std::vector<std::string> work{loss};
  while (!work.empty()) {
    std::string name = std::move(work.back());
    work.pop_back();
    if (name.empty() || !sources.insert(name).second)
      continue;
    const onnx::NodeProto *node = producers.lookup(name);
    if (!node)
      continue;
    for (int index : llvm::seq(node->input_size()))
      if (passesGradient(*node, index))
        work.push_back(node->input(index));
    // Sibling graphs may use the same names, so all that they read counts.
    for (const onnx::AttributeProto &attribute : node->attribute())
      forEachGraph(attribute.g(), [&](const onnx::GraphProto &graph) {
        for (const onnx::ValueInfoProto &output : graph.output())
          work.push_back(output.name());
        for (const onnx::NodeProto &inner : graph.node())
          for (int index : llvm::seq(inner.input_size()))
            if (passesGradient(inner, index))
              work.push_back(inner.input(index));
      });
  }
  return sources;
}

bool WeightRoles::rearranges(const onnx::NodeProto &node, int index) const {
  if (node.output().empty())
    return false;
  if (isA(&node, {"Concat", "Gather"}))
    return fixed.contains(node.output(0));
  return index == 0 && isA(&node, {"Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze",
                                   "Unsqueeze", "Transpose", "Slice", "Split"});
}

static auto countLongAxes(const Shape &shape) {
  return llvm::count_if(shape, [](std::int64_t size) { return size != 1; });
}

bool WeightRoles::scales(Use use, const StoredTensor &stored) const {
  auto [node, index] = use;
  if (!isA(node, {"Mul", "Div"}) || node->input_size() != 2 || node->output().empty() ||
      !fixed.contains(node->output(0)) || countLongAxes(stored.shape) == 0)
    return false;
  // Of a weight and a mask of its shape, neither can be told from the other.
  return storedShapes.lookup(node->input(1 - index)) != stored.shape;
}

std::vector<WeightRoles::Use> WeightRoles::usesOf(const StoredTensor &stored) const {
  std::vector<Use> uses;
  llvm::StringSet<> seen;
  std::vector<std::string> work{stored.nameInGraph};
  while (!work.empty()) {
    auto found = readers.find(work.back());
    work.pop_back();
    if (found == readers.end() || !seen.insert(found->first()).second)
      continue;
    for (Use use : found->second) {
      if (rearranges(*use.node, use.index) || scales(use, stored))
        llvm::append_range(work, use.node->output());
      else
        uses.push_back(use);
    }
  }
  return uses;
}

const onnx::NodeProto *WeightRoles::sourceOf(std::string tensor) const {
  // Names may repeat among graphs, and so form a cycle.
  for (llvm::StringSet<> seen; seen.insert(tensor).second;) {
    const onnx::NodeProto *node = producers.lookup(tensor);
    if (!node || !hasInput(*node, 0) || !rearranges(*node, 0))
      return node;
    tensor = node->input(0);
  }
  return nullptr;
}

bool WeightRoles::isNormalized(const std::string &tensor) const {
  const onnx::NodeProto *node = sourceOf(tensor);
  return isNormalization(node) ||
         (isA(node, {"Div"}) && hasInput(*node, 1) && isA(sourceOf(node->input(1)), {"Sqrt"}));
}

bool WeightRoles::hasOneUnit(const onnx::NodeProto &layer) const {
  // The weights are the second operand, or in W·x the first.
  int index = fixed.contains(layer.input(1)) ? 1 : 0;
  std::string name = layer.input(index);
  const onnx::AttributeProto *flip = findAttribute(layer, index == 1 ? "transB" : "transA");
  bool unitsLead = isA(&layer, {"Conv"}) || (index == 0) != (flip && flip->i() != 0);
  for (llvm::StringSet<> seen; !storedShapes.contains(name) && seen.insert(name).second;) {
    const onnx::NodeProto *node = producers.lookup(name);
    if (!node || !hasInput(*node, 0) || !rearranges(*node, 0))
      return false;
    unitsLead ^= isA(node, {"Transpose"});
    name = node->input(0);
  }
  Shape shape = storedShapes.lookup(name);
  if (shape.size() < 2)
    return true;
  return (unitsLead                        ? shape.front()
          : isA(&layer, {"ConvTranspose"}) ? shape[1]
                                           : shape.back()) == 1;
}

bool WeightRoles::lacksBias(const std::string &tensor, bool ofOneUnit) const {
  const onnx::NodeProto *layer = sourceOf(tensor);
  if (!layer || layer->input_size() < 2 || hasInput(*layer, 2) ||
      fixed.contains(layer->input(0)) == fixed.contains(layer->input(1)))
    return false;
  if (isA(layer, {"Mul"}))
    return !ofOneUnit && (isNormalized(layer->input(0)) || isNormalized(layer->input(1)));
  return isA(layer, {"MatMul", "FusedMatMul", "Gemm", "Einsum", "Conv", "ConvTranspose"}) &&
         (!ofOneUnit || hasOneUnit(*layer));
}

/// Whether an input of one of ONNX Runtime's fused operators is a parameter of a layer.
static bool isFusedParameter(const onnx::NodeProto *node, int index) {
  if (isA(node, {"FusedConv", "Attention", "BiasGelu", "FastGelu"}))
    return index == 1 || index == 2;
  if (isA(node, {"MultiHeadAttention"}))
    return index == 3;
  if (isNormalization(node))
    return index >= 2 && index <= 6;
  return isA(node, {"FusedGemm", "FusedMatMul"});
}

bool WeightRoles::belongsToLayer(const StoredTensor &stored) const {
  auto longAxes = countLongAxes(stored.shape);
  return llvm::any_of(usesOf(stored), [&](Use use) {
    auto [node, index] = use;
    if (node->domain() == "com.microsoft")
      return isFusedParameter(node, index);
    if (isA(node, {"MatMul", "Gemm", "Einsum"}))
      return true;
    if (isA(node, {"Conv", "ConvTranspose", "DeformConv", "MultiConv", "PRelu"}))
      return index > 0;
    if (isA(node, {"RNN", "GRU", "LSTM", "LodLSTM"}))
      return llvm::is_contained({1, 2, 3, 7, 9}, index);
    if (isNormalization(node))
      return index == 1 || index == 2;
    if (isA(node, {"Gather"}))
      return stored.shape.size() > 1;
    if (node->input_size() != 2 || longAxes > 1)
      return false;
    // One number is the bias of a single unit. After a wider product it is, say, an epsilon.
    const std::string &other = node->input(1 - index);
    if (isA(node, {"Add", "Sum"}))
      return lacksBias(other, /*ofOneUnit=*/longAxes == 0);
    return isA(node, {"Mul"}) && longAxes == 1 && isNormalized(other);
  });
}

bool WeightRoles::isOnlyAnExponent(const StoredTensor &stored) const {
  std::vector<Use> uses = usesOf(stored);
  return !uses.empty() &&
         llvm::all_of(uses, [](Use use) { return isA(use.node, {"Pow"}) && use.index == 1; });
}

} // namespace benday::formats
