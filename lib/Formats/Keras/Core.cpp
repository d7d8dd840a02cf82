// Dense, Embedding, Masking, and the layers that act only in training.

#include "Call.h"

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
  call.ignore({"data_format", "factor", "fill_mode", "fill_value", "height_factor", "interpolation",
               "mode", "value_range", "width_factor"});
  call.trainsByDefault = call.version().major >= 3;
  // Keras 2 returns the tensor itself, with its mask.
  return call.version().major >= 3 ? call.input().withMask({}) : call.input();
}

void addCoreLayers(LayerTable &layers) {
  layers.add("Dense", Masks::Passed, dense, weightsWithBias({"kernel"}));
  layers.add("Embedding", Masks::SetByLayer, embedding,
             [](Options &) { return Weights{{"embeddings"}}; });
  layers.add("Masking", Masks::SetByLayer, masking);
  layers.add("Identity", Masks::SetByLayer, identity);
  for (const char *name :
       {"ActivityRegularization", "AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise",
        "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"})
    layers.add(name, Masks::Passed, trainingOnly);
  for (const char *name : {"RandomBrightness", "RandomContrast", "RandomFlip", "RandomRotation",
                           "RandomTranslation", "RandomZoom"})
    layers.add(name, Masks::SetByLayer, augmentation);
}

} // namespace benday::formats::keras
