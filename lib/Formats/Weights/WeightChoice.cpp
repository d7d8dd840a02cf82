#include "benday/Formats/WeightChoice.h"

#include "../GraphWalk.h"
#include "TorchExport.h"
#include "WeightRoles.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/GlobPattern.h"

namespace benday {

using namespace formats;

/// The names of the tensors that `glob`, an entry of the option `option`, matches.
static llvm::StringSet<> matchesOf(const std::string &glob, const char *option,
                                   const std::vector<StoredTensor> &stored) {
  if (std::ranges::count(stored, glob, &StoredTensor::name) != 0 && !llvm::is_contained(glob, '*'))
    return {glob};
  llvm::Expected<llvm::GlobPattern> pattern = llvm::GlobPattern::create(glob);
  if (!pattern)
    refuse("\"", glob, "\" in ", option, " is no glob: ", llvm::toString(pattern.takeError()));
  llvm::StringSet<> names;
  for (const StoredTensor &tensor : stored)
    if (pattern->match(tensor.name))
      names.insert(tensor.name);
  return names;
}

/// Nobody means to train every Constant of a graph, so "*" is for the initializers alone.
static llvm::StringSet<> requestedBy(const std::vector<std::string> &train,
                                     const std::vector<StoredTensor> &stored) {
  llvm::StringSet<> requested;
  for (const std::string &glob : train) {
    llvm::StringSet<> names = matchesOf(glob, "train", stored);
    if (names.empty() && glob != "*")
      refuse("\"", glob,
             "\" in train matches no floating-point initializer or Constant; "
             "check the name");
    for (const StoredTensor &tensor : stored)
      if (names.contains(tensor.name) && (glob != "*" || tensor.isMainInitializer))
        requested.insert(tensor.name);
  }
  return requested;
}

/// Whether `tensor` is a weight, if the model's maker left a sign of that.
static std::optional<bool> declaredAsWeight(const StoredTensor &tensor, const ModelFile &file,
                                            const TorchExport &torch) {
  // Our own Constants are meant as such, be they the weights of a frozen layer. The readers of
  // other formats make initializers of weights alone. Those of the builder, which are inputs too,
  // may be anything.
  if (file.proto().producer_name() == "benday") {
    if (!tensor.isMainInitializer)
      return false;
    if (std::ranges::count(file.proto().graph().input(), tensor.name,
                           &onnx::ValueInfoProto::name) == 0)
      return true;
  }
  return torch.isParameter(tensor);
}

static bool seemsToBeWeight(const StoredTensor &tensor, const WeightRoles &roles) {
  llvm::StringRef name = tensor.nameInGraph;
  if (llvm::is_contained({"weight", "bias"}, name.substr(name.rfind('.') + 1)) ||
      roles.belongsToLayer(tensor))
    return true;
  // Such as a table of positions or a class token, which no rule could tell from a mask.
  return tensor.isMainInitializer && !roles.isOnlyAnExponent(tensor) &&
         llvm::any_of(tensor.shape, [](std::int64_t size) { return size != 1; });
}

std::vector<std::string> WeightChoice::left() const {
  std::vector<std::string> names = held;
  llvm::append_range(names, doubtful);
  return names;
}

WeightChoice chooseWeights(const ModelFile &file, const std::string &loss,
                           const std::optional<std::vector<std::string>> &train,
                           const std::vector<std::string> &freeze) {
  const onnx::ModelProto &model = file.proto();
  std::vector<StoredTensor> stored = storedTensorsOf(model);
  llvm::StringSet<> frozen, statistics;
  for (const std::string &glob : freeze)
    frozen.insert_range(matchesOf(glob, "freeze", stored).keys());
  llvm::StringSet<> requested = requestedBy(train.value_or(std::vector<std::string>{"*"}), stored);
  forEachNode(model.graph(), [&](const onnx::NodeProto &node) {
    if (normalizesByBatch(node))
      statistics.insert_range(llvm::drop_begin(node.input(), 3));
  });

  WeightRoles roles(model, stored);
  TorchExport torch(model);
  llvm::StringSet<> sources = roles.sourcesOf(loss);
  WeightChoice choice;
  bool hasWeightsInNodes = false;
  for (const StoredTensor &tensor : stored) {
    if (statistics.contains(tensor.name) &&
        (train ? tensor.isInMainGraph : tensor.isMainInitializer))
      choice.statistics.push_back(tensor.name);
    bool isReached = !train || file.awaitsShapes() || sources.contains(tensor.nameInGraph);
    if (!isReached || frozen.contains(tensor.name))
      continue;
    std::optional<bool> declared = train ? declaredAsWeight(tensor, file, torch) : false;
    bool isWeight = declared ? *declared : seemsToBeWeight(tensor, roles);
    hasWeightsInNodes |= isWeight && !tensor.isMainInitializer;
    if (isWeight || requested.contains(tensor.name))
      choice.trained.push_back(tensor.name);
    else if (tensor.isMainInitializer)
      choice.held.push_back(tensor.name);
    else if (!declared)
      choice.doubtful.push_back(tensor.name);
  }
  if (!hasWeightsInNodes && !choice.trained.empty())
    choice.doubtful.clear();
  return choice;
}

std::vector<std::string> warningsAbout(const ModelFile &file, const WeightChoice &choice) {
  std::vector<std::string> warnings, left = choice.left();
  if (!left.empty())
    warnings.push_back(text(file.label(), ": these seem to be constants and not weights, so they ",
                            "are not trained: \"", llvm::join(left, "\", \""),
                            "\"; name them in train= (--train) to train them, or in freeze= "
                            "(--freeze) to confirm this"));
  for (const std::string &name : TorchExport(file.proto()).mergedInitializers())
    if (llvm::is_contained(choice.trained, name))
      warnings.push_back(text(
          file.label(), ": the initializer \"", name,
          "\" stands for several parameters, which will be trained as one; PyTorch's "
          "exporters merge tensors that are equal, so unless they are meant to be tied, give "
          "them different values before exporting, or export with dynamo=True and optimize=False"));
  return warnings;
}

} // namespace benday
