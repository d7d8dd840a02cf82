// Dropout and the operators that draw random numbers.
//
// A number is a hash of where and when it is drawn: the seed, the count of calls, the node, the
// steps of the loops around it, and the element. So a draw is plain elementwise code. It fuses, it
// does not depend on threads or tiles, and a backward pass that computes it again gets the same.

#include "Operators.h"

#include "benday/Dialect/Folding.h"

#include <numbers>

namespace benday::importing {

/// The spacing of uniform numbers, of which a float32 holds every one.
constexpr double kUniformStep = 0x1p-24;

/// SplitMix64's permutation of uint64.
static Tensor mix64(Tensor x) {
  x = x + 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

/// MurmurHash3's permutation of uint32, a type that every vector unit can multiply.
static Tensor mix32(Tensor x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

/// A uint64 scalar that stands for this run of the node.
static Tensor keyOfNode(Node &n) {
  Tensor key;
  for (Tensor part : n.randomSources())
    key = mix64(key ? key ^ cast(part, DType::UInt64) : part);
  return key;
}

/// Float32 numbers in [0, 1).
static Tensor uniform(Tensor key, const Sizes &shape) {
  checkBroadcast({}, shape);
  Builder &builder = key.builder();
  // Starting from the key keeps the sum from being a constant, which would be stored in full.
  Tensor counter = cast(key, DType::UInt32);
  Tensor stride = full(builder, DType::Int64, {}, 1);
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    Tensor index = alongAxis(iota(builder, shape[axis]), axis, std::ssize(shape));
    counter = counter + cast(index * stride, DType::UInt32);
    stride = stride * reshape(sizesTensor(builder, shape[axis]), {});
  }
  Tensor bits = mix32(mix32(counter) ^ cast(key >> 32, DType::UInt32));
  return cast(cast(bits >> 8, DType::Int32), DType::Float32) * kUniformStep;
}

static DType resultType(Node &n, DType fallback) {
  return n.has("dtype") ? dtypeFromOnnx(n.attr<int64_t>("dtype")) : fallback;
}

static DType floatResultType(Node &n, DType fallback) {
  DType dtype = resultType(n, fallback);
  if (infoOf(dtype).kind != 'f')
    refuse("it cannot draw ", infoOf(dtype).name, "; set dtype to a type of float");
  return dtype;
}

/// Scales and shifts float32 numbers, and rounds them to `dtype` only then.
static Tensor spreadOut(Tensor x, double scale, double shift, DType dtype) {
  return cast((dtype == DType::Float64 ? cast(x, dtype) : x) * scale + shift, dtype);
}

static Tensor randomUniform(Node &n, const Sizes &shape, DType fallback) {
  double low = n.attr("low", 0.0);
  return spreadOut(uniform(keyOfNode(n), shape), n.attr("high", 1.0) - low, low,
                   floatResultType(n, fallback));
}

/// The transform of Box and Muller.
static Tensor randomNormal(Node &n, const Sizes &shape, DType fallback) {
  Tensor key = keyOfNode(n);
  Tensor radius = sqrt(2 * abs(log(1 - uniform(key, shape))));
  Tensor angle = 2 * std::numbers::pi * uniform(mix64(key), shape);
  return spreadOut(radius * cos(angle), n.attr("scale", 1.0), n.attr("mean", 0.0),
                   floatResultType(n, fallback));
}

/// With Gumbel noise added, each class is the largest as often as its probability says.
static Tensor multinomial(Node &n) {
  requireRank(n.input(0), 2, 2);
  Tensor scores = unsqueeze(cast(n.input(0), DType::Float32), 1);
  Tensor u = uniform(keyOfNode(n), setAxes(scores.shape(), 1, n.attr("sample_size", 1)));
  Tensor noisy = scores - log(-log(max(u, kUniformStep / 2)));
  return cast(squeeze(indexOfExtreme(Combiner::Max, noisy, 2), 2), resultType(n, DType::Int32));
}

/// The share to drop, as a float32 scalar.
static Tensor dropRatio(Node &n) {
  const char *rule = "the ratio should lie in [0, 1)";
  if (n.hasInput(1) && !n.isConstant(n.input(1))) {
    Tensor ratio = cast(reshape(n.input(1), {}), DType::Float32);
    check((ratio >= 0) & (ratio < 1), rule);
    return detach(ratio);
  }
  double ratio = n.hasInput(1) ? n.constantFloat(1) : n.attr("ratio", 0.5);
  if (!(ratio >= 0 && ratio < 1))
    refuse(rule, ", but is ", ratio);
  return full(n.builder(), DType::Float32, {}, ratio);
}

/// The result and the mask. `isOn` is a bool scalar.
static Tensors drop(Node &n, Tensor isOn, const Sizes &maskShape) {
  Tensor x = n.input(0);
  Tensor ratio = dropRatio(n);
  checkBroadcast(maskShape, x.shape());
  n.ignore("seed");
  if (traceSizes(isOn.value()) == Sizes{0})
    return {x, full(n.builder(), DType::Bool, maskShape, 1)};
  if (!x.isFloat())
    refuse("the input is ", infoOf(x.dtype()).name, " where a float is needed; add a Cast");
  ratio = select(isOn, ratio, 0);
  Tensor isKept = uniform(keyOfNode(n), maskShape) >= ratio;
  Tensor wide = atLeastFloat32(x);
  return {cast(select(isKept, wide * (1 / (1 - cast(ratio, wide.dtype()))), 0), x.dtype()), isKept};
}

static Tensors dropout(Node &n) {
  // Before opset 12 the file cannot ask for training, and opset 6 can only forbid it.
  bool isOn = !n.attr("is_test", 0) && n.opset() < 12 && n.isTraining();
  Tensor mode = n.hasInput(2) ? cast(reshape(n.input(2), {}), DType::Bool)
                              : full(n.builder(), DType::Bool, {}, isOn);
  Tensors results = drop(n, mode, n.input(0).shape());
  return {results[0], n.opset() < 10 ? cast(results[1], results[0].dtype()) : results[1]};
}

void addRandomOperators(OperatorTable &ops) {
  ops.add("Dropout", 6, dropout);
  ops.addGraphcore("ShapedDropout", [](Node &n) {
    return drop(n, full(n.builder(), DType::Bool, {}, n.isTraining()), n.attr<Ints>("shape"))[0];
  });

  auto distribution = [&](const std::string &name, Tensor (*draw)(Node &, const Sizes &, DType)) {
    ops.add(name, 1, [draw](Node &n) { return draw(n, n.attr<Ints>("shape"), DType::Float32); });
    ops.add(name + "Like", 1,
            [draw](Node &n) { return draw(n, n.input(0).shape(), n.input(0).dtype()); });
  };
  distribution("RandomUniform", randomUniform);
  distribution("RandomNormal", randomNormal);
  ops.add("Multinomial", 7, multinomial);
  for (llvm::StringRef name : {"Bernoulli", "RandomNormalLike", "RandomUniformLike"})
    ops.markWithoutGradient(name);
  ops.add("Bernoulli", 15, [](Node &n) {
    Tensor p = n.input(0);
    return cast(uniform(keyOfNode(n), p.shape()) < cast(p, DType::Float32),
                resultType(n, p.dtype()));
  });
}

} // namespace benday::importing
