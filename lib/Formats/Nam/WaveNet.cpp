// A WaveNet is a row of arrays of layers. Each layer adds to a residual path, and to a sum that the
// array's head turns into the start of the next array's sum. Weights are taken in the file's order.

#include "../GraphWriter.h"
#include "Capture.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::nam {

namespace {

struct Filter {
  std::int64_t outputs = 0, groups = 1, taps = 1, dilation = 1;
  bool hasBias = true;
};

/// A causal convolution.
class Convolution {
public:
  Convolution(Capture &capture, std::int64_t inputs, const Filter &filter) : filter(filter) {
    if (filter.taps > 1)
      capture.graph.markAsCarried();
    if (inputs % filter.groups != 0 || filter.outputs % filter.groups != 0)
      refuse(inputs, " and ", filter.outputs, " channels do not divide into ", filter.groups,
             " groups; export the capture again");
    weights = capture.take({filter.outputs, inputs / filter.groups, filter.taps});
    if (filter.hasBias)
      bias = capture.take({filter.outputs});
  }

  Signal operator()(const Signal &x) const {
    Tensor sums =
        filter.taps == 1 ? weights : reduce("ReduceSum", weights, {2}, /*keepsAxes=*/true);
    return {
        node("Conv", {x.change, weights}, {1, filter.outputs, kOpen},
             {{"group", filter.groups},
              {"dilations", Ints{filter.dilation}},
              {"pads", Ints{(filter.taps - 1) * filter.dilation, 0}}}),
        node("Conv", {x.silent, sums, bias}, {1, filter.outputs, 1}, {{"group", filter.groups}})};
  }

private:
  Filter filter;
  Tensor weights, bias;
};

using Step = std::function<Signal(const Signal &)>;

Signal sumOf(const Signal &a, const Signal &b) {
  if (a.channels() != b.channels())
    refuse("it would add ", b.channels(), " channels to ", a.channels(),
           "; export the capture again");
  return {a.change + b.change, a.silent + b.silent};
}

/// From all of a signal, and its value in silence.
Signal split(const Tensor &whole, const Tensor &silent) { return {whole - silent, silent}; }

Signal through(const Activation &function, const Signal &x) {
  return split(function(x.whole()), function(x.silent));
}

std::pair<Tensor, Tensor> halves(const Tensor &x) {
  std::int64_t half = x.size(1).fixed() / 2;
  return {slice(x, 1, 0, half), slice(x, 1, half, {})};
}

/// One entry of "layers".
class LayerArray {
public:
  LayerArray(Capture &capture, const Json &settings, const Signal &condition, std::string name)
      : capture(capture), options(settings), condition(condition), name(std::move(name)),
        dilations(options.integers("dilations")), channels(options.count("channels")),
        bottleneck(options.count("bottleneck", channels)) {
    if (dilations.empty() || std::ranges::min(dilations) < 1)
      options.refuseValue("dilations", "export the capture again");
    requireCount("condition_size", condition.channels());
    // A slimmable array is played in its full size.
    options.ignore({"slimmable", "secondary_activation"});
  }

  /// Advances the residual path and the sum, which is absent before the first array.
  void run(Signal &x, Signal &sum) {
    requireCount("input_size", x.channels());
    capture.beginLayer(name + "/rechannel");
    x = Convolution(capture, x.channels(), {.outputs = channels, .hasBias = false})(x);
    for (layer = 0; layer < dilations.size(); ++layer) {
      capture.beginLayer(text(name, "/layer", layer));
      Signal term = runLayer(x);
      sum = sum.change ? sumOf(sum, term) : term;
    }
    capture.beginLayer(name + "/head");
    sum = Convolution(capture, sum.channels(), headFilter())(sum);
    options.refuseUnread();
  }

private:
  void requireCount(const std::string &key, std::int64_t count) {
    if (options.count(key) != count)
      options.refuseValue(key, text("it gets ", count, " channels, and benday plays no knobs"));
  }

  /// A setting that is one for all layers, or a list with one for each.
  Json ofLayer(const std::string &key, const Json &fallback = {}) {
    const Json *value = options.find(key);
    if (value ? value->is_array() && value->size() != dilations.size() : fallback.is_null())
      options.refuseValue(key, "give one for all layers, or one for each");
    return !value ? fallback : value->is_array() ? value->at(layer) : *value;
  }

  Filter headFilter() {
    if (!options.has("head"))
      return {.outputs = options.count("head_size"), .hasBias = options.flag("head_bias", false)};
    Options head(*options.find("head"));
    Filter filter{.outputs = head.count("out_channels"),
                  .taps = head.count("kernel_size"),
                  .dilation = head.count("head_dilation", 1),
                  .hasBias = head.flag("bias", false)};
    head.refuseUnread();
    return filter;
  }

  /// Nothing if it is not active.
  Step pointwise(const std::string &key, bool isOnByDefault) {
    const Json absent = Json::object();
    Options own(options.has(key) ? *options.find(key) : absent);
    Filter filter{.outputs = own.count("out_channels", channels), .groups = own.count("groups", 1)};
    bool isActive = own.flag("active", isOnByDefault);
    own.refuseUnread();
    sumChannels = isActive ? filter.outputs : bottleneck;
    return isActive ? Step(Convolution(capture, bottleneck, filter)) : nullptr;
  }

  /// FiLM: the condition scales each channel, and may shift it.
  Step film(const std::string &place, std::int64_t width) {
    const Json *setting = options.find(place + "_film");
    if (!setting || *setting == false)
      return std::identity();
    Options own(*setting);
    bool isActive = own.flag("active", true), shifts = own.flag("shift", true);
    Filter filter{.outputs = shifts ? 2 * width : width, .groups = own.count("groups", 1)};
    own.refuseUnread();
    if (!isActive)
      return std::identity();
    Signal factors = Convolution(capture, condition.channels(), filter)(condition);
    auto modulate = [=](const Tensor &x, const Tensor &by) {
      if (!shifts)
        return x * by;
      auto [scale, shift] = halves(by);
      return x * scale + shift;
    };
    return [=](const Signal &x) {
      return split(modulate(x.whole(), factors.whole()), modulate(x.silent, factors.silent));
    };
  }

  Activation activationWith(const std::string &gating) {
    Activation first = activationFor(ofLayer("activation"));
    if (gating == "none")
      return first;
    if (gating != "gated" && gating != "blended")
      options.refuseValue("gating_mode");
    return
        [=, second = activationFor(ofLayer("secondary_activation", "Sigmoid"))](const Tensor &z) {
          auto [value, control] = halves(z);
          Tensor share = second(control), gated = first(value) * share;
          return gating == "gated" ? gated : gated + (1 - share) * value;
        };
  }

  /// Advances `x`, and gives what the layer adds to the sum.
  Signal runLayer(Signal &x) {
    std::string gating = ofLayer("gating_mode", options.flag("gated", false) ? "gated" : "none");
    std::int64_t width = gating == "none" ? bottleneck : 2 * bottleneck;
    const char *tapsKey = options.has("kernel_sizes") ? "kernel_sizes" : "kernel_size";
    Convolution dilated(capture, channels,
                        {.outputs = width,
                         .groups = options.count("groups_input", 1),
                         .taps = options.counts(tapsKey, std::ssize(dilations))[layer],
                         .dilation = dilations[layer]});
    Convolution mixIn(
        capture, condition.channels(),
        {.outputs = width, .groups = options.count("groups_input_mixin", 1), .hasBias = false});
    Step toResidual = pointwise("layer1x1", true), toSum = pointwise("head1x1", false);

    Signal z = dilated(film("conv_pre", channels)(x));
    z = film("conv_post", width)(z);
    Signal dry = mixIn(film("input_mixin_pre", condition.channels())(condition));
    z = sumOf(z, film("input_mixin_post", width)(dry));
    z = through(activationWith(gating), film("activation_pre", width)(z));
    z = film("activation_post", bottleneck)(z);
    // The player takes this one's weights in any layer, but applies it only in those that blend.
    Step afterResidual = film("layer1x1_post", channels);
    if (toResidual)
      x = sumOf(x, gating == "blended" ? afterResidual(toResidual(z)) : toResidual(z));
    Step afterSum = film("head1x1_post", sumChannels);
    return toSum ? afterSum(toSum(z)) : z;
  }

  Capture &capture;
  Options options;
  const Signal &condition;
  std::string name;
  Ints dilations;
  std::int64_t channels, bottleneck;
  /// Of the latest `pointwise`.
  std::int64_t sumChannels = 0;
  std::size_t layer = 0;
};

/// The convolutions after the last array. Their weights come before the scale that precedes them.
std::vector<Step> readHead(Capture &capture, std::int64_t inputs) {
  if (!capture.config.has("head"))
    return {};
  capture.beginLayer("head");
  const Json &settings = *capture.config.find("head");
  Options head(settings);
  head.ignore({"in_channels", "activation"});
  Ints taps = head.integers("kernel_sizes");
  if (taps.empty() || std::ranges::min(taps) < 1)
    head.refuseValue("kernel_sizes", "export the capture again");
  std::int64_t width = head.count("channels"), last = head.count("out_channels");
  head.refuseUnread();
  std::vector<Step> steps;
  for (std::int64_t count : taps) {
    std::int64_t outputs = steps.size() + 1 == taps.size() ? last : width;
    steps.emplace_back(
        [activation = activationFor(settings.at("activation")),
         convolve = Convolution(capture, inputs, {.outputs = outputs, .taps = count})](
            const Signal &x) { return convolve(through(activation, x)); });
    inputs = outputs;
  }
  return steps;
}

} // namespace

Signal runWaveNet(Capture &capture, const Signal &x) {
  Signal condition = x;
  if (const Json *model = capture.config.find("condition_dsp"))
    atPlace("condition_dsp", [&] {
      Capture inner(capture.graph, *model, "condition");
      if (inner.architecture != "WaveNet")
        Options(inner.model).refuseValue("architecture", "benday reads only a WaveNet here");
      condition = runWaveNet(inner, x);
    });
  const Json *arrays = capture.config.find("layers");
  if (!arrays || !arrays->is_array() || arrays->empty())
    capture.config.refuseValue("layers", "export the capture again");
  Signal path = x, sum;
  for (std::size_t index = 0; index < arrays->size(); ++index)
    atPlace(text("layer array ", index), [&] {
      LayerArray(capture, (*arrays)[index], condition, text("array", index)).run(path, sum);
    });

  std::vector<Step> head = readHead(capture, sum.channels());
  // The player goes by the copy in the list.
  capture.config.ignore({"head_scale"});
  Tensor scale = capture.take({1});
  sum = {sum.change * scale, sum.silent * scale};
  for (const Step &step : head)
    sum = step(sum);
  capture.finish();
  return sum;
}

} // namespace benday::formats::nam
