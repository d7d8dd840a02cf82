// A functional model: a graph whose nodes are calls of layers.

#include "Functional.h"

#include "../GraphWriter.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

constexpr const char *kConstantMark = "_CONSTANT_VALUE";

/// Whether `value` is [layer, call, output], with or without keywords after that.
static bool isBareReference(const Json &value) {
  return value.is_array() && value.size() >= 3 && value[0].is_string() &&
         value[1].is_number_integer();
}

static std::optional<Reference> asReference(const Json &value) {
  if (value.contains("class_name") && value["class_name"] == "__keras_tensor__")
    return asReference(value.at("config").at("keras_history"));
  if (!isBareReference(value) || value[0] == kConstantMark)
    return std::nullopt;
  if (!value[2].is_number_integer())
    refuse("the config refers to an output of layer ", value[0].dump(),
           " by no integer; save the model again");
  return Reference{value[0], value[1], value[2]};
}

static void collectReferences(const Json &value, std::vector<Reference> &references) {
  if (auto reference = asReference(value))
    references.push_back(*reference);
  if (value.is_array() || (value.is_object() && !value.contains("class_name")))
    for (const Json &item : value)
      collectReferences(item, references);
}

std::vector<Reference> referencesIn(const Json &value) {
  std::vector<Reference> references;
  collectReferences(value, references);
  return references;
}

Tensors resultsOfMember(Call &model, const Layer &layer, const Tensors &inputs,
                        const std::function<Tensors()> &call) {
  Translation &translation = model.translation;
  if (&model.layer != translation.root)
    return call();
  std::vector<std::string> names;
  for (const Tensor &input : inputs)
    names.push_back(input.stored);
  Tensors results;
  if (auto standIn =
          translation.standIns.unlessWritten(names, layer.faults, [&] { results = call(); }))
    results = {{&model.graph(), *standIn}};
  if (results.front().dtype != DType::Bool && translation.publicNames.insert(layer.name).second)
    model.graph().alias(results.front().name(), layer.name);
  return results;
}

namespace {

class FunctionalGraph {
public:
  explicit FunctionalGraph(Call &model) : model(model) {
    for (const Layer &layer : model.layer.parts)
      members[layer.name] = {&layer, std::vector<Node>(std::max<std::size_t>(
                                         layer.inboundNodes ? layer.inboundNodes->size() : 0, 1))};
    for (const Layer &layer : model.layer.parts)
      if (layer.inboundNodes)
        for (const Reference &reference : referencesIn(*layer.inboundNodes))
          memberOf(reference).callsUsed.insert(reference.call);
    outputs = referencesIn(*requiredOption("output_layers"));
    renumberCalls();
  }

  Tensors run(const Tensors &arguments) {
    std::vector<Reference> inputs = referencesIn(*requiredOption("input_layers"));
    if (inputs.size() != arguments.size() || outputs.empty())
      refuse("it has ", inputs.size(), " inputs and ", outputs.size(), " outputs, and is given ",
             arguments.size(), " tensors; save the model again");
    for (auto [input, argument] : llvm::zip(inputs, arguments)) {
      const Layer &layer = *memberOf(input).layer;
      nodeOf(input).results = resultsOfMember(
          model, layer, {}, [&] { return model.callPart(layer, Arguments::of({argument})); });
    }
    for (Node *node : callsInOrder()) {
      Tensors operands;
      for (const Reference &operand : referencesIn(*node->call))
        operands.push_back(tensorOf(operand));
      node->results = resultsOfMember(model, *node->layer, operands, [&] {
        return model.callPart(*node->layer, argumentsOf(*node->call));
      });
    }
    Tensors results;
    for (const Reference &output : outputs)
      results.push_back(tensorOf(output));
    return results;
  }

private:
  struct Node {
    /// Both are null until the call is found to be needed, and for an input.
    const Layer *layer = nullptr;
    const Json *call = nullptr;
    bool isListed = false;
    Tensors results;
  };
  struct Member {
    const Layer *layer = nullptr;
    std::vector<Node> nodes;
    std::set<std::int64_t> callsUsed;
    /// The number that references give to its first call.
    std::int64_t firstCall = 0;
  };

  const Json *requiredOption(const std::string &key) {
    if (!model.has(key))
      model.refuseValue(key, "save the model again");
    return model.find(key);
  }

  /// Building a nested model counts as its call 0 in most versions, but not in all, and Keras 3
  /// counts so only in the list of outputs. Every call in a config is used, which settles it.
  void renumberCalls() {
    bool isKeras3 = model.version().major >= 3;
    for (Reference &output : outputs) {
      Member &member = memberOf(output);
      if (isKeras3 && member.layer->className == "Functional" && output.call > 0)
        --output.call;
      if (!isKeras3 || output.call == 0)
        member.callsUsed.insert(output.call);
    }
    for (auto &[name, member] : members)
      if (member.layer->isModel() && !member.callsUsed.empty())
        member.firstCall =
            !member.callsUsed.contains(0) || member.callsUsed.contains(std::ssize(member.nodes));
    for (Reference &output : outputs)
      if (const Member &member = memberOf(output); isKeras3 && member.layer->isModel())
        output.call += member.layer->className == "Functional" ? member.firstCall : 0;
  }

  Member &memberOf(const Reference &reference) {
    auto found = members.find(reference.layer);
    if (found == members.end())
      refuse("the config refers to a layer \"", reference.layer, "\" that it lacks; ",
             "save the model again");
    return found->second;
  }

  Node &nodeOf(const Reference &reference) {
    Member &member = memberOf(reference);
    if (reference.call < member.firstCall ||
        reference.call - member.firstCall >= std::ssize(member.nodes))
      refuse("layer \"", reference.layer, "\" has no call ", reference.call,
             "; save the model again");
    return member.nodes[reference.call - member.firstCall];
  }

  Tensor tensorOf(const Reference &reference) {
    const Tensors &results = nodeOf(reference).results;
    if (!results.empty() && model.translation.standIns.contains(results.front().stored))
      return results.front();
    if (reference.output < 0 || reference.output >= std::ssize(results))
      refuse("layer \"", reference.layer, "\" has no output ", reference.output,
             "; save the model again");
    return results[reference.output];
  }

  /// The calls that the outputs need, each after its operands. Deep models would overflow a
  /// recursion.
  std::vector<Node *> neededCalls() {
    std::vector<Node *> calls;
    std::vector<std::pair<Reference, bool>> pending;
    for (const Reference &output : llvm::reverse(outputs))
      pending.emplace_back(output, false);
    while (!pending.empty()) {
      auto [reference, isReady] = pending.back();
      pending.pop_back();
      Node &node = nodeOf(reference);
      if (isReady) {
        node.isListed = true;
        calls.push_back(&node);
      }
      if (node.isListed || !node.results.empty())
        continue;
      const Member &member = memberOf(reference);
      const Json *inbound = member.layer->inboundNodes;
      if (!inbound || inbound->empty() || node.call)
        refuse("layer \"", reference.layer, "\" does not follow from the model's inputs; ",
               "save the model again");
      node.layer = member.layer;
      node.call = &inbound->at(reference.call - member.firstCall);
      pending.emplace_back(reference, true);
      std::vector<Reference> operands = referencesIn(*node.call);
      for (const Reference &operand : llvm::reverse(operands))
        pending.emplace_back(operand, false);
    }
    return calls;
  }

  /// As Keras runs them: those farthest from the outputs first. The order can be seen, since
  /// MultiHeadAttention removes masks.
  std::vector<Node *> callsInOrder() {
    std::vector<Node *> calls = neededCalls();
    llvm::MapVector<Node *, std::int64_t> depths;
    std::map<const Layer *, std::int64_t> layerDepths;
    for (Node *node : llvm::reverse(calls)) {
      std::int64_t depth = std::max(depths[node], layerDepths[node->layer]);
      depths[node] = layerDepths[node->layer] = depth;
      for (const Reference &operand : referencesIn(*node->call))
        if (Node *source = &nodeOf(operand); source->call)
          depths[source] = std::max(depths.lookup(source), depth + 1);
    }
    std::ranges::copy(depths | std::views::keys, calls.begin());
    std::ranges::stable_sort(calls, std::greater(),
                             [&](Node *node) { return depths.lookup(node); });
    return calls;
  }

  Argument argumentOf(const Json &value) {
    if (auto reference = asReference(value))
      return {tensorOf(*reference)};
    if (isBareReference(value))
      return {.literal = &value[2]};
    Argument argument{.literal = &value};
    if (value.is_array() || (value.is_object() && !value.contains("class_name")))
      for (const Json &item : value)
        argument.items.push_back(argumentOf(item));
    return argument;
  }

  Arguments argumentsOf(const Json &call) {
    Arguments arguments;
    if (call.contains("args")) {
      for (const Json &value : call["args"])
        arguments.positional.push_back(argumentOf(value));
      arguments.literalKeywords = call.contains("kwargs") ? &call["kwargs"] : nullptr;
    } else {
      // Before Keras 3, a call is its first argument, and each tensor in it repeats the keywords.
      arguments.positional.push_back(argumentOf(call));
      const Json *first = &call;
      while (!isBareReference(*first) && first->is_structured() && !first->empty())
        first = &first->front();
      if (isBareReference(*first) && first->size() > 3)
        arguments.literalKeywords = &(*first)[3];
    }
    if (arguments.literalKeywords)
      for (const auto &[key, value] : arguments.literalKeywords->items())
        arguments.keywords[key] = argumentOf(value);
    return arguments;
  }

  Call &model;
  std::map<std::string, Member> members;
  std::vector<Reference> outputs;
};

} // namespace

Tensors translateFunctional(Call &call) {
  call.ignore({"layers"});
  Tensors inputs = call.inputs();
  if (const Argument *masks = call.argument(Call::kByKeyword, {"mask"}))
    for (std::size_t index = 0; index < inputs.size(); ++index)
      if (const Tensor &mask =
              index < masks->items.size() ? masks->items[index].tensor : masks->tensor)
        inputs[index] = inputs[index].withMask(mask);
  return FunctionalGraph(call).run(inputs);
}

} // namespace benday::formats::keras
