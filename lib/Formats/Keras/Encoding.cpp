// The layers that turn numbers into categories, and categories into vectors.

#include "Call.h"
#include "Composites.h"
#include "Types.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// `indices` among `count` categories, in the layer's "output_mode".
static Tensor encode(Call &call, const Tensor &indices, std::int64_t count, DType dtype,
                     const Tensor &weights = {}) {
  if (call.flag("sparse", false))
    call.refuseValue("sparse");
  std::string mode = call.word("output_mode", "int");
  if (mode == "int")
    return indices;
  requireRank(indices, 1, indices.rank());
  if (mode == "one_hot") {
    bool isColumn = indices.rank() > 1 && indices.size(-1) == 1;
    return cast(markIndices(isColumn ? squeeze(indices, {-1}) : indices, count), dtype);
  }
  Tensor marks = markIndices(indices, count);
  Ints samples{std::min<std::int64_t>(indices.rank() - 1, 1)};
  if (mode == "multi_hot" || mode == "binary")
    return cast(reduce("ReduceMax", marks, samples, false), dtype);
  if (mode != "count")
    call.refuseValue("output_mode");
  Tensor votes = weights ? where(marks, unsqueeze(weights, {-1}), 0) : cast(marks, dtype);
  return reduce("ReduceSum", votes, samples, false);
}

static Tensor categoryEncoding(Call &call) {
  Tensor weights = call.optionalTensor(1, {"count_weights"});
  return encode(call, call.rawInput(), call.count("num_tokens"), DType::Float32,
                weights ? cast(weights, DType::Float32) : weights);
}

/// The type of its indices is its "dtype" in Keras 2.
static Tensor discretization(Call &call) {
  call.ignore({"num_bins", "epsilon"});
  if (!call.has("bin_boundaries"))
    refuse("its config has no bin_boundaries; pass them to the layer, and save the model again");
  Tensor bounds =
      cast(constantFromJson(call.graph(), *call.find("bin_boundaries")), DType::Float32);
  Tensor indices = binIndices(call.input(), bounds);
  bool isWide = call.version().major < 3 && call.word("dtype", "int64") != "int32";
  return encode(call, isWide ? cast(indices, DType::Int64) : indices, fixedSize(bounds, 0) + 1,
                DType::Float32);
}

/// With the tokens for the mask and for unknown values, if the file lists them.
static Ints vocabularyOf(Call &call) {
  Ints tokens;
  if (const Json *listed = call.find("vocabulary"); listed && !listed->empty()) {
    for (const Json &token : listed->is_object() ? listed->at("config").at("value") : *listed)
      tokens.push_back(token.get<std::int64_t>());
    return tokens;
  }
  if (call.layer.vocabulary.empty())
    refuse("the file does not list its vocabulary; save the model as a .keras file");
  for (llvm::StringRef line : llvm::split(call.layer.vocabulary, '\n'))
    if (line.trim().getAsInteger(10, tokens.emplace_back()))
      refuse("its vocabulary is damaged; save the model again");
  return tokens;
}

/// The indices start with one for the mask, then those for unknown values, then the vocabulary.
static Tensor integerLookup(Call &call) {
  call.ignore({"vocabulary_dtype", "vocabulary_size", "has_input_vocabulary", "idf_weights",
               "max_tokens", "pad_to_max_tokens", "sparse", "salt"});
  if (call.word("oov_method", "floormod") != "floormod")
    call.refuseValue("oov_method");
  std::int64_t unknownCount = call.integer("num_oov_indices", 1);
  if (unknownCount < 1)
    call.refuseValue("num_oov_indices", "give unknown values an index");
  bool givesIndices = call.word("output_mode", "int") == "int", hasMask = call.has("mask_token");
  std::int64_t unknown = call.integer("oov_token", -1), mask = call.integer("mask_token", unknown);
  std::int64_t firstUnknown = hasMask && givesIndices, first = firstUnknown + unknownCount;
  Ints listed = vocabularyOf(call);
  std::erase_if(listed, [&](std::int64_t token) { return token == unknown || token == mask; });
  if (listed.empty())
    refuse("its vocabulary is empty; adapt the layer before saving the model");

  Tensor x = cast(call.rawInput(), DType::Int64), tokens = constantInts(call.graph(), listed);
  std::int64_t count = first + std::ssize(listed);
  if (call.flag("invert", false)) {
    Tensor place = x - double(first), within = map("Clip", {place, 0, double(count - first - 1)});
    Tensor y =
        where(compare("Equal", place, within), takeAlong(tokens, within, 0), double(unknown));
    return hasMask ? where(compare("Equal", x, 0), double(mask), y) : y;
  }
  Tensor matches = compare("Equal", unsqueeze(x, {-1}), tokens);
  Tensor found = reduce("ReduceMax", where(matches, positionsAlong(tokens, 0), -1), {-1}, false);
  Tensor bucket = map("Mod", {x, double(unknownCount)}) + double(firstUnknown);
  Tensor indices = where(compare("Less", found, 0), bucket, found + double(first));
  if (hasMask)
    indices = where(compare("Equal", x, double(mask)), givesIndices ? 0 : -1, indices);
  if (call.flag("pad_to_max_tokens", false))
    count = call.count("max_tokens");
  return encode(call, indices, count, call.version().major < 3 ? DType::Float32 : DType::Int64);
}

void addEncodingLayers(LayerTable &layers) {
  layers.add("CategoryEncoding", Masks::Dropped, categoryEncoding);
  layers.add("Discretization", Masks::Dropped, discretization);
  layers.add("IntegerLookup", Masks::Dropped, integerLookup);
}

} // namespace benday::formats::keras
