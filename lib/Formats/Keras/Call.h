#pragma once

#include "../StandIns.h"
#include "Layer.h"

namespace benday::formats::keras {

/// What a layer is called with: a tensor, a list of arguments, or a literal.
struct Argument {
  Tensor tensor;
  std::vector<Argument> items;
  const Json *literal = nullptr;

  bool holdsTensor() const { return tensor || std::ranges::any_of(items, &Argument::holdsTensor); }
};

struct Arguments {
  std::vector<Argument> positional;
  std::map<std::string, Argument> keywords;
  /// The keywords as the file has them.
  const Json *literalKeywords = nullptr;

  /// One positional argument, which lists the tensors.
  static Arguments of(const Tensors &tensors);
};

/// What the calls of one model share.
struct Translation {
  GraphWriter &graph;
  Version version;
  /// The weights that are written, by layer and role, so that a shared layer has one set.
  std::map<std::string, std::vector<std::pair<Array, Tensor>>> weights;
  std::set<const Layer *> statefulLayers;
  /// For each result of a layer of 16 bits, the float32 tensor that it is rounded from.
  std::map<std::string, std::string> unroundedNames;
  /// The elements of the tensors that hold sizes, as far as the file tells them.
  std::map<std::string, Sizes> knownSizes;
  /// The names of inputs, outputs and layers' results.
  std::set<std::string> publicNames;
  const Layer *root = nullptr;
  std::int64_t callCount = 0;
  StandIns standIns{graph};
};

/// Writes one call of a layer. Refuses whatever option or argument the layer's entry did not read.
Tensors translate(Translation &translation, const Layer &layer, const Arguments &arguments,
                  bool isFrozen = false);

/// One call of a layer, as its entry in the `LayerTable` sees it.
class Call : public Options {
public:
  Call(Translation &translation, const Layer &layer, const Arguments &arguments, bool isFrozen);

  Translation &translation;
  const Layer &layer;
  const Version &version() const { return translation.version; }
  GraphWriter &graph() const { return translation.graph; }

  /// The argument at a position or under one of the keywords. Null if there is none.
  const Argument *argument(std::size_t position, std::initializer_list<const char *> keys = {});
  /// The tensors in that argument, with literals as constants.
  Tensors tensors(std::size_t position, std::initializer_list<const char *> keys = {});
  /// The one tensor in that argument, or an absent tensor.
  Tensor optionalTensor(std::size_t position, std::initializer_list<const char *> keys = {});
  Tensor tensor(std::size_t position, std::initializer_list<const char *> keys = {});
  static constexpr std::size_t kByKeyword = -1;

  /// The tensors of the first argument. There is at least one.
  Tensors inputs();
  /// The only input. Integers and bools keep their type.
  Tensor rawInput();
  /// The only input, as float32.
  Tensor input() { return cast(rawInput(), DType::Float32); }
  /// The mask that is passed by keyword, or else that of `x`.
  Tensor maskOf(const Tensor &x);
  /// The same for the input at `index` of a layer that takes a list, and a list of masks.
  Tensor maskOf(const Tensor &x, std::size_t index);
  bool isChannelsFirst();

  /// Refuses another shape than `expected`, in which `kOpen` is any size.
  Tensor weight(const std::string &role, const Sizes &expected);
  /// For a weight whose shape only the file tells.
  Tensor weight(const std::string &role);
  bool hasWeight(const std::string &role) const;
  /// Applies the layer's activation.
  Tensor activate(const Tensor &x, const std::string &key = "activation",
                  const std::string &fallback = "linear");

  /// Calls a layer that this one holds.
  Tensors callPart(const Layer &part, const Arguments &partArguments);
  /// For a part whose options this layer reads itself. End it with `finish`.
  Call openPart(const Layer &part) const;
  void finish();
  /// Whether `training=True` in the call is only the layer's default, which `predict` overrides.
  bool trainsByDefault = false;

private:
  const Arguments &arguments;
  bool isFrozen;
  std::set<std::size_t> positionsRead;
};

Tensor applyActivation(const std::string &name, const Tensor &x, const Version &version);
/// ReLU, with the slope, threshold and bound that the options give.
Tensor rectify(Call &call, const Tensor &x);
Tensor softmax(const Tensor &x, const Ints &axes);
/// The axes that a softmax's option names.
Ints softmaxAxes(Call &call, const Tensor &x);
/// The slope of the hard sigmoid, which Keras 3 changed.
inline double hardSigmoidSlope(const Version &version) { return version.major < 3 ? 0.2 : 1. / 6; }

/// A "kernel" and the like, and then a "bias" unless the layer has none.
std::function<Weights(Options &)> weightsWithBias(const std::vector<std::string> &roles);

} // namespace benday::formats::keras
