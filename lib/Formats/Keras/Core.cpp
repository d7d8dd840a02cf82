// The dense layers, the embeddings, Masking, and the layers that act only in training.

#include "Call.h"
#include "Composites.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// Keras adds a low-rank update to the weights as it saves a .keras file, and not otherwise. An .h5
/// file then has more weights than expected, which is refused.
static void ignoreLowRankUpdate(Call &call) { call.ignore({"lora_rank", "lora_alpha"}); }

static Tensor dense(Call &call) {
  ignoreLowRankUpdate(call);
  Tensor x = call.input();
  std::int64_t units = call.count("units");
  Tensor y = matMul(x, call.weight("kernel", {x.size(-1), units}));
  return call.activate(call.flag("use_bias", true) ? y + call.weight("bias", {units}) : y);
}

static Weights einsumWeights(Options &options) {
  return options.has("bias_axes") ? Weights{{"kernel"}, {"bias"}} : Weights{{"kernel"}};
}

/// The shapes of the weights follow from the options that this leaves unread.
static Tensor einsumDense(Call &call) {
  ignoreLowRankUpdate(call);
  call.ignore({"output_shape"});
  Tensor y = sumOfProducts(call.word("equation"), {call.input(), call.weight("kernel")});
  return call.activate(call.has("bias_axes") ? y + call.weight("bias") : y);
}

static Tensor embedding(Call &call) {
  ignoreLowRankUpdate(call);
  call.ignore({"input_length"});
  if (call.flag("sparse", false))
    call.refuseValue("sparse");
  Tensor ids = call.rawInput();
  Tensor table = call.weight("embeddings", {call.count("input_dim"), call.count("output_dim")});
  Tensor indices = ids.dtype == DType::Int64 ? ids : cast(ids, DType::Int32);
  Sizes shape = ids.shape;
  shape.push_back(table.size(1));
  Tensor y = node("Gather", {table, indices}, shape);
  return call.flag("mask_zero", false) ? y.withMask(notEqual(ids, 0)) : y;
}

static Weights reversibleWeights(Options &options) {
  Weights weights{{"embeddings"}};
  if (!options.flag("tie_weights", true))
    weights.push_back({"reverse_embeddings"});
  return weights;
}

/// In reverse, it gives a score for each token.
static Tensor reversibleEmbedding(Call &call) {
  call.ignore({"tie_weights", "reverse_dtype", "logit_soft_cap"});
  if (!call.flag("reverse", false))
    return embedding(call);
  call.ignore({"mask_zero"});
  Size tokens = call.count("input_dim"), width = call.count("output_dim");
  Tensor kernel = call.hasWeight("reverse_embeddings")
                      ? call.weight("reverse_embeddings", {width, tokens})
                      : transpose(call.weight("embeddings", {tokens, width}), {1, 0});
  Tensor scores = matMul(call.input(), kernel);
  double cap = call.number("logit_soft_cap", 0);
  return cap == 0 ? scores : map("Tanh", {scores / cap}) * cap;
}

static Tensor masking(Call &call) {
  Tensor x = call.input();
  Tensor counts = reduce("ReduceMax", notEqual(x, call.number("mask_value", 0)), {-1}, true);
  return where(counts, x, 0).withMask(squeeze(counts, {-1}));
}

static Tensors identity(Call &call) {
  Tensors inputs = call.inputs();
  for (Tensor &x : inputs)
    x = call.version().major >= 3 ? x : x.withMask({});
  return inputs;
}

static Tensor trainingOnly(Call &call) {
  call.ignore({"rate", "noise_shape", "stddev", "data_format", "l1", "l2"});
  return call.rawInput();
}

static Tensor augmentation(Call &call) {
  for (const auto &option : call.layer.config->items())
    call.ignore({option.key().c_str()});
  call.trainsByDefault = call.version().major >= 3;
  // Keras 2 returns the tensor itself, with its mask.
  return call.version().major >= 3 ? call.input().withMask({}) : call.input();
}

void addCoreLayers(LayerTable &layers) {
  layers.add("Dense", Masks::Passed, dense, weightsWithBias({"kernel"}));
  layers.add("Embedding", Masks::SetByLayer, embedding,
             [](Options &) { return Weights{{"embeddings"}}; });
  layers.add("EinsumDense", Masks::Dropped, einsumDense, einsumWeights);
  layers.add("ReversibleEmbedding", Masks::SetByLayer, reversibleEmbedding, reversibleWeights);
  layers.add("Masking", Masks::SetByLayer, masking);
  layers.add("Identity", Masks::SetByLayer, identity);
  for (const char *name :
       {"ActivityRegularization", "AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise",
        "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"})
    layers.add(name, Masks::Passed, trainingOnly);
  for (const char *name : {"AugMix",
                           "CutMix",
                           "Equalization",
                           "MaxNumBoundingBoxes",
                           "MixUp",
                           "RandAugment",
                           "RandomBrightness",
                           "RandomColorDegeneration",
                           "RandomColorJitter",
                           "RandomContrast",
                           "RandomElasticTransform",
                           "RandomErasing",
                           "RandomFlip",
                           "RandomGaussianBlur",
                           "RandomGrayscale",
                           "RandomHeight",
                           "RandomHue",
                           "RandomInvert",
                           "RandomPerspective",
                           "RandomPosterization",
                           "RandomRotation",
                           "RandomSaturation",
                           "RandomSharpness",
                           "RandomShear",
                           "RandomTranslation",
                           "RandomWidth",
                           "RandomZoom",
                           "Solarization"})
    layers.add(name, Masks::SetByLayer, augmentation);
}

} // namespace benday::formats::keras
