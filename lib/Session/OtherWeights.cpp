// A model that shares the code of another.

#include "Variants.h"

#include "benday/Formats/LoadableWeights.h"
#include "benday/Object/Header.h"
#include "benday/Support/ForkGuard.h"

#include "llvm/ADT/STLExtras.h"

namespace benday {

using Weights = std::map<std::string, Array>;

Model::Model(const Model &other, ModelFile file, const Weights &weights)
    : source(std::move(file)), options(other.options), inputPorts(other.inputPorts),
      outputPorts(other.outputPorts), graphInputs(other.graphInputs),
      variants(std::make_unique<session::Variants>(source, options, inputPorts, graphInputs)) {
  prepareParts();
  Weights old;
  for (const LoadableWeight &weight : weightsOf(other.source))
    old[weight.name] = weight.array;
  ForkGuard guard;
  std::scoped_lock lock(other.compileMutex);
  isInParts = other.isInParts.load();
  partsReason = other.partsReason;
  variants->copyFrom(*other.variants, [&](const SharedVariant &variant) {
    for (const std::string &name : variant->signature().loadable->compiledIn)
      if (!std::ranges::equal(old.at(name).bytes, weights.at(name).bytes))
        refuse(source.label(), ": the weight \"", name,
               "\" is compiled in, since it decides a shape or a formula, "
               "and has another value; compile a model with that value");
    SharedVariant copy = std::make_unique<Variant>(*variant, weights);
    if (variant == other.only)
      only = copy;
    return copy;
  });
}

void Model::completeWeights(Weights &weights) const {
  if (!options.loadableWeights)
    refuse(source.label(),
           ": its weights are part of its code; compile it with loadable_weights=True");
  Weights unknown = weights;
  for (const LoadableWeight &own : weightsOf(source)) {
    if (!unknown.erase(own.name) && !own.isCompiledIn)
      refuse(source.label(), ": the weight \"", own.name,
             "\" is missing; give all weights of a network of this architecture");
    const Array &given = weights.try_emplace(own.name, own.array).first->second;
    if (given.dtype != own.array.dtype || given.shape != own.array.shape)
      refuse(source.label(), ": the weight \"", own.name, "\" is ", describeType(own.type()),
             ", not ", describeType({"", given.dtype, given.shape}),
             "; give those of a network of this architecture");
  }
  if (!unknown.empty())
    refuse(source.label(), ": there is no weight \"", unknown.begin()->first,
           "\"; give those of a network of this architecture");
}

std::shared_ptr<Model> Model::withWeights(Weights weights) const {
  completeWeights(weights);
  ModelFile file = ModelFile::parse(shapedFile().serialize(weights), source.label());
  return std::shared_ptr<Model>(new Model(*this, file, weights));
}

std::shared_ptr<Model> Model::withWeightsOf(const ModelFile &other) const {
  Weights weights;
  for (const LoadableWeight &weight : weightsOf(other))
    weights[weight.name] = weight.array;
  atPlace(other.label(), [&] { completeWeights(weights); });
  if (architectureOf(other) != architectureOf(source))
    refuse(other.label(), ": it has other nodes, attributes or constants than ", source.label(),
           "; compile it by itself");
  // The inputs of an ONNX file keep the shapes that this model's declares.
  return other.awaitsShapes() ? std::shared_ptr<Model>(new Model(*this, other, weights))
                              : withWeights(weights);
}

} // namespace benday
