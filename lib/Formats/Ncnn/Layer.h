// How a type of layer is defined. Its entry runs in two steps, because a file need not give shapes:
// first it reads the parameters and lists the weights, and returns a formula. Once the shapes are
// known, that formula writes the nodes.
#pragma once

#include "Graph.h"
#include "ParamFile.h"
#include "WeightFile.h"
#include "benday/Support/Error.h"

#include <functional>

namespace benday::formats::ncnn {

/// ncnn's spelling of "not given", "the rest" and the like.
inline constexpr std::int64_t kUnset = -233;

using Formula = std::function<Blobs(Graph &, const Blobs &)>;
using UnaryFormula = std::function<Blob(Graph &, const Blob &)>;

/// What an entry sees of its layer. A parameter that it does not ask for is refused, so none is
/// dropped by oversight.
class Layer {
public:
  static constexpr std::size_t kAny = SIZE_MAX;

  explicit Layer(const LayerText &source) : source(source) {}

  std::int64_t integer(int id, std::int64_t fallback = 0);
  /// An integer of at least `least`.
  std::int64_t size(int id, std::int64_t fallback = 0, std::int64_t least = 1);
  /// An integer from 0 to `count` - 1.
  std::size_t choice(int id, std::size_t count, std::int64_t fallback = 0);
  bool flag(int id, bool fallback = false) { return choice(id, 2, fallback) == 1; }
  float real(int id, float fallback = 0);
  Ints integers(int id);
  std::vector<float> reals(int id);
  std::string string(int id);
  /// For parameters that cannot change a result.
  void ignore(std::initializer_list<int> ids) { seen.insert(ids); }
  /// Refuses the layer if that parameter marks it as quantized.
  void requireFloat(int id);
  /// Divides the count of weights in parameter `id` by the sizes of all axes but one.
  std::int64_t remainingSize(int id, const Shape &others);

  /// Lists the next record of the .bin file, which a formula gets from `Graph::weight`.
  void raw(std::string role, Shape shape);
  void flagged(std::string role, Shape shape);
  void allowInt8(const std::string &role);

  std::size_t inputCount() const { return source.inputs.size(); }
  std::size_t outputCount() const { return source.outputs.size(); }
  /// The formula of a layer with one input and one output.
  Formula unary(UnaryFormula formula) const;
  /// The formula of a layer with `least` to `most` inputs and one output.
  Formula merging(std::size_t least, std::size_t most,
                  std::function<Blob(Graph &, const Blobs &)> formula) const;
  void requireInputs(std::size_t least, std::size_t most) const;
  void requireOutputs(std::size_t count) const;

  /// The records, once the entry is done.
  std::vector<Record> finish() &&;

private:
  const Parameter *find(int id);
  const std::vector<double> &numbers(int id);
  double number(int id, double fallback);
  [[noreturn]] void refuseValue(int id, const std::string &wanted) const;

  const LayerText &source;
  std::set<int> seen;
  std::vector<Record> records;
};

using LayerTable = std::map<std::string, std::function<Formula(Layer &)>>;

void addActivationLayers(LayerTable &layers);
void addArithmeticLayers(LayerTable &layers);
void addAttentionLayers(LayerTable &layers);
void addConvolutionLayers(LayerTable &layers);
void addDetectionLayers(LayerTable &layers);
void addInterpLayer(LayerTable &layers);
void addMatrixLayers(LayerTable &layers);
void addNormalizationLayers(LayerTable &layers);
void addPatchLayers(LayerTable &layers);
void addPoolingLayers(LayerTable &layers);
void addPriorBoxLayer(LayerTable &layers);
void addRecurrentLayers(LayerTable &layers);
void addSamplingLayers(LayerTable &layers);
void addShapingLayers(LayerTable &layers);
void addSlicingLayers(LayerTable &layers);
void addSpectrumLayers(LayerTable &layers);

/// The activation in parameters 9 and 10 of a convolution or an inner product.
UnaryFormula fusedActivation(Layer &layer);
/// NumPy's product of matrices, except that a scalar result is [1].
Blob product(const Blob &a, const Blob &b);
/// `x` is [in] or [rows, in], and `weights` are [out, in].
Blob innerProduct(const Blob &x, const Blob &weights, const Blob &bias);
/// The shape in the parameters of Input and MemoryData, with `kOpen` where a size is not positive.
Sizes declaredSizes(Layer &layer);

} // namespace benday::formats::ncnn
