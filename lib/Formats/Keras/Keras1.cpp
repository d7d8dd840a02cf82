// Keras 1 had other names for most things.

#include "Layer.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

using Renamings = std::map<std::string, std::string>;

static void upgradeMerge(std::string &className, Json &config) {
  static const Renamings kModes = {{"sum", "Add"},     {"mul", "Multiply"},
                                   {"ave", "Average"}, {"max", "Maximum"},
                                   {"dot", "Dot"},     {"concat", "Concatenate"}};
  Options options(config);
  if (options.word("mode_type", "raw") != "raw" || options.word("output_mask_type", "raw") != "raw")
    refuse("it holds Python code, which is never run; use built-in layers in its place");
  auto mode = kModes.find(options.word("mode"));
  if (mode == kModes.end())
    options.refuseValue("mode");
  className = mode->second;
  if (className == "Concatenate")
    config["axis"] = options.integer("concat_axis", -1);
  if (className == "Dot")
    config["axes"] = options.integers("dot_axes", Ints{-1});
  for (const char *key : {"mode", "mode_type", "concat_axis", "dot_axes", "output_shape",
                          "output_shape_type", "output_mask_type", "arguments"})
    config.erase(key);
}

void upgradeKeras1Layer(std::string &className, Json &config) {
  static const Renamings kClasses = {{"Convolution1D", "Conv1D"},
                                     {"Convolution2D", "Conv2D"},
                                     {"AtrousConvolution1D", "Conv1D"},
                                     {"AtrousConvolution2D", "Conv2D"},
                                     {"SeparableConvolution2D", "SeparableConv2D"},
                                     {"Deconvolution2D", "Conv2DTranspose"},
                                     {"TimeDistributedDense", "Dense"}};
  static const Renamings kKeys = {{"output_dim", "units"},
                                  {"nb_filter", "filters"},
                                  {"filter_length", "kernel_size"},
                                  {"subsample", "strides"},
                                  {"subsample_length", "strides"},
                                  {"stride", "strides"},
                                  {"atrous_rate", "dilation_rate"},
                                  {"border_mode", "padding"},
                                  {"bias", "use_bias"},
                                  {"inner_activation", "recurrent_activation"},
                                  {"pool_length", "pool_size"},
                                  {"length", "size"},
                                  {"p", "rate"},
                                  {"sigma", "stddev"}};
  if (className == "Merge")
    return upgradeMerge(className, config);
  if (auto renamed = kClasses.find(className); renamed != kClasses.end())
    className = renamed->second;
  for (const char *key : {"init", "inner_init", "forget_bias_init", "beta_init", "gamma_init",
                          "dropout", "dropout_W", "dropout_U", "input_length"})
    config.erase(key);
  if (className == "Embedding")
    return;
  config.erase("input_dim");
  for (const auto &[from, to] : kKeys)
    if (config.contains(from)) {
      config[to] = std::move(config[from]);
      config.erase(from);
    }

  Options options(config);
  if (options.has("nb_row"))
    config["kernel_size"] = {options.count("nb_row"), options.count("nb_col")};
  if (options.has("dim_ordering")) {
    bool isTheanos = options.word("dim_ordering") == "th";
    if (isTheanos && options.has("filters"))
      options.refuseValue("dim_ordering", "the file does not tell whether Theano flipped its "
                                          "kernels, so load and save it with Keras 2");
    config["data_format"] = isTheanos ? "channels_first" : "channels_last";
  }
  if (className == "BatchNormalization" && options.integer("mode", 0) != 0)
    options.refuseValue("mode", "only mode 0 uses stored statistics, so train with that");
  // Only for the GPU are the weights of all gates stored as one.
  if (className == "LSTM" || className == "GRU")
    config["separate_gates"] = options.word("consume_less", "cpu") != "gpu";
  for (const char *key : {"nb_row", "nb_col", "dim_ordering", "mode", "consume_less"})
    config.erase(key);
}

} // namespace benday::formats::keras
