// From Keras's weights and activations to those of ONNX's recurrent operators.

#include "RecurrentCell.h"

#include "../Export/RecurrentScan.h"
#include "../GraphWriter.h"
#include "benday/Support/Error.h"

namespace benday::formats::keras {

std::string cellType(const std::string &className) {
  for (const char *type : {"LSTM", "GRU", "SimpleRNN"})
    if (className == type || className == text(type, "Cell") || className == text("CuDNN", type))
      return type == std::string_view("SimpleRNN") ? "RNN" : type;
  return "";
}

std::int64_t frameRank(const std::string &className) {
  for (std::int64_t rank : {1, 2, 3})
    if (className == text("ConvLSTM", rank, "D"))
      return rank;
  return 0;
}

std::string claimStateName(Call &cell) {
  std::string name = cell.layer.name;
  for (int count = 1; !cell.translation.publicNames.insert(name + "/h").second; ++count)
    name = text(cell.layer.name, ":", count);
  return name;
}

/// The gates in Keras's order.
static std::string gateLetters(const std::string &type) {
  return type == "LSTM" ? "ifco" : type == "GRU" ? "zrh" : "h";
}

Weights cellWeights(const std::string &className, Options &options) {
  Weights weights = weightsWithBias({"kernel", "recurrent_kernel"})(options);
  for (Weight &weight : weights)
    weight.group = className.ends_with("Cell") ? "" : "cell";
  if (!options.flag("separate_gates", false))
    return weights;
  Weights separate;
  for (char gate : std::string(className == "LSTM" ? "icfo" : "zrh"))
    for (const Weight &weight : weights)
      separate.push_back({text(weight.role, "_", gate)});
  return separate;
}

namespace {

/// ONNX's W, R and B for one direction.
struct CellWeights {
  Tensor w, r, bias;
  bool resetsAfterProduct = false;
};

} // namespace

static CellWeights readCellWeights(Call &cell, const std::string &type, const Size &features) {
  std::int64_t units = cell.count("units");
  std::string letters = gateLetters(type);
  std::int64_t gates = std::ssize(letters);
  bool isCudnn = cell.layer.className.starts_with("CuDNN");
  bool resetsAfter = type == "GRU" && (isCudnn || cell.flag("reset_after", false));

  // Gives [..., G * H], with the gates in ONNX's order.
  auto read = [&](const std::string &role, Sizes shape) {
    bool isSeparate = cell.flag("separate_gates", false);
    shape.push_back(isSeparate ? units : gates * units);
    Tensor whole;
    if (isCudnn && role == "bias")
      whole = reshape(cell.weight(role, {2 * gates * units}), 0, shape);
    else if (!isSeparate)
      whole = cell.weight(role, shape);
    bool isTransposed = isCudnn && role != "bias";
    if (whole && type != "LSTM" && !isTransposed)
      return whole;
    Tensors blocks;
    for (char gate : type == "LSTM" ? std::string("iofc") : letters) {
      auto start = static_cast<std::int64_t>(letters.find(gate)) * units;
      Tensor block = isSeparate ? cell.weight(text(role, "_", gate), shape)
                                : slice(whole, -1, start, start + units);
      // cuDNN's block is [H, rows], though Keras stores it in the shape [rows, H].
      blocks.push_back(isTransposed ? transpose(reshape(block, 0, {units, -1}), {1, 0}) : block);
    }
    return concat(blocks, -1);
  };
  CellWeights weights{transpose(read("kernel", {features}), {1, 0}),
                      transpose(read("recurrent_kernel", {units}), {1, 0}),
                      {},
                      resetsAfter};
  if (!cell.flag("use_bias", true))
    return weights;
  if (resetsAfter || isCudnn)
    weights.bias = reshape(read("bias", {2}), 0, {-1});
  else
    weights.bias = pad(read("bias", {}), {0}, {0, gates * units});
  return weights;
}

/// The keys of the cell's activations with their defaults, in the order of ONNX's list.
static std::vector<std::pair<std::string, std::string>> activationKeys(const std::string &type) {
  std::vector<std::pair<std::string, std::string>> keys(type == "LSTM" ? 2 : 1,
                                                        {"activation", "tanh"});
  if (type != "RNN")
    keys.insert(keys.begin(), {"recurrent_activation", "sigmoid"});
  return keys;
}

/// Unset if one of the activations is not among those that ONNX's operators have.
static std::optional<Attributes> activationAttributes(Call &cell, const std::string &type) {
  struct Spelling {
    std::string name;
    std::vector<float> alpha, beta;
  };
  const std::map<std::string, Spelling> spellings = {
      {"elu", {"Elu", {1}}},
      {"hard_sigmoid", {"HardSigmoid", {float(hardSigmoidSlope(cell.version()))}, {0.5}}},
      {"leaky_relu", {"LeakyRelu", {0.2F}}},
      {"linear", {"Affine", {1}, {0}}},
      {"relu", {"Relu"}},
      {"sigmoid", {"Sigmoid"}},
      {"softplus", {"Softplus"}},
      {"softsign", {"Softsign"}},
      {"tanh", {"Tanh"}}};
  if (!cell.layer.activation.empty())
    return std::nullopt;
  std::vector<std::string> names;
  std::vector<float> alphas, betas;
  for (const auto &[key, fallback] : activationKeys(type)) {
    auto found = spellings.find(cell.word(key, fallback));
    if (found == spellings.end())
      return std::nullopt;
    names.push_back(found->second.name);
    std::ranges::copy(found->second.alpha, std::back_inserter(alphas));
    std::ranges::copy(found->second.beta, std::back_inserter(betas));
  }
  Attributes attributes{{"activations", names}};
  if (!alphas.empty())
    attributes.emplace_back("activation_alpha", alphas);
  if (!betas.empty())
    attributes.emplace_back("activation_beta", betas);
  return attributes;
}

static Tensors runAsScan(Call &cell, const std::string &type, const CellWeights &weights,
                         const CellRun &run) {
  if (run.isStateful)
    cell.refuseValue("activation", "a stateful layer takes only the activations of ONNX's "
                                   "recurrent operators, so pass its states in and out instead");
  std::int64_t units = cell.count("units");
  RecurrentScan scan{.type = type,
                     .hiddenSize = units,
                     .x = run.x.name(),
                     .w = weights.w.name(),
                     .r = weights.r.name(),
                     .bias = weights.bias.name(),
                     .mask = run.mask.name(),
                     .isReversed = run.isReversed,
                     .resetsAfterProduct = weights.resetsAfterProduct,
                     .repeatsOutput = run.repeatsOutput};
  for (const Tensor &state : run.initialStates)
    scan.initialStates.push_back(state.name());
  auto stateNamed = [&](const std::string &name) {
    return Tensor{&cell.graph(), name, DType::Float32, {run.x.size(1), units}};
  };
  for (const auto &key : activationKeys(type))
    scan.activations.emplace_back([&, key](const std::string &x) {
      return cell.activate(stateNamed(x), key.first, key.second).name();
    });
  Tensors results;
  std::ranges::transform(scan.write(cell.graph()), std::back_inserter(results), stateNamed);
  results.front().shape = {run.x.size(0), run.x.size(1), units};
  return results;
}

Tensors runCell(Call &cell, const CellRun &run) {
  cell.ignore({"dropout", "recurrent_dropout", "unit_forget_bias", "implementation", "use_cudnn",
               "enable_caching_device"});
  if (frameRank(cell.layer.className) > 0)
    return runConvolutionalCell(cell, run);
  std::string type = cellType(cell.layer.className);
  std::int64_t units = cell.count("units");
  CellWeights weights = readCellWeights(cell, type, run.x.size(2));
  std::optional<Attributes> attributes = activationAttributes(cell, type);
  if (!attributes)
    return runAsScan(cell, type, weights, run);

  attributes->emplace_back("hidden_size", units);
  if (run.isReversed)
    attributes->emplace_back("direction", std::string("reverse"));
  if (weights.resetsAfterProduct)
    attributes->emplace_back("linear_before_reset", std::int64_t(1));
  if (run.mask && run.repeatsOutput)
    attributes->emplace_back("masked_output", std::string("last"));
  if (run.isStateful)
    attributes->emplace_back("stateful", std::int64_t(1));

  auto oneDirection = [](const Tensor &x) { return x ? unsqueeze(x, {0}).name() : ""; };
  std::vector<std::string> inputs{run.x.name(), oneDirection(weights.w), oneDirection(weights.r),
                                  oneDirection(weights.bias), /*sequence_lens=*/""};
  std::ranges::transform(run.initialStates, std::back_inserter(inputs), oneDirection);
  inputs.resize(type == "LSTM" ? 8 : 6);
  inputs.push_back(run.mask.name());
  while (inputs.back().empty())
    inputs.pop_back();

  GraphWriter &graph = cell.graph();
  std::vector<std::string> names = graph.nodeWithOutputs(
      type == "LSTM" ? 3 : 2, (run.mask || run.isStateful ? "ai.benday." : "") + type, inputs,
      *attributes);
  // The states are named after the node.
  if (run.isStateful)
    graph.lastNode().set_name(claimStateName(cell));
  Size batch = run.x.size(1);
  Tensors results{
      squeeze({&graph, names[0], DType::Float32, {run.x.size(0), 1, batch, units}}, {1})};
  for (const std::string &name : std::span(names).subspan(1))
    results.push_back(squeeze({&graph, name, DType::Float32, {1, batch, units}}, {0}));
  return results;
}

} // namespace benday::formats::keras
