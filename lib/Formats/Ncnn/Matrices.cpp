// Products of matrices, and the lookup of their rows.

#include "Layer.h"

namespace benday::formats::ncnn {

static Blob addBias(Graph &g, const Blob &y, const Blob &bias) {
  return bias ? g.apply("Add", {y, bias}) : y;
}

/// NumPy's, except that a scalar result is [1].
static Blob matMul(Graph &g, const Blob &a, const Blob &b) {
  Blob left = a.rank() == 1 ? g.withRank(a, 2) : a;
  Blob right = b.rank() == 1 ? g.reshape(b, {b.size(0), 1}) : b;
  if (left.size(-1) != right.size(-2) && fixed(left.size(-1)) != fixed(right.size(-2)))
    refuse("it cannot multiply ", toString(a.shape), " by ", toString(b.shape));
  Shape shape = jointShape({left.shape.begin(), left.shape.end() - 2},
                           {right.shape.begin(), right.shape.end() - 2});
  shape.insert(shape.end(), {left.size(-2), right.size(-1)});
  Blob product = g.node("MatMul", {left, right}, shape);
  if (a.rank() == 1)
    shape.erase(shape.end() - 2);
  if (b.rank() == 1 && shape.size() > 1)
    shape.pop_back();
  return g.reshape(product, shape);
}

Blob innerProduct(Graph &g, const Blob &x, const Blob &weights, const Blob &bias) {
  return addBias(g, matMul(g, x, g.swapLastAxes(weights)), bias);
}

static Formula innerProductLayer(Layer &layer) {
  layer.requireFloat(8);
  std::int64_t outputs = layer.size(0), inputs = layer.remainingSize(2, {outputs});
  layer.flagged("weight", {outputs, inputs});
  if (layer.flag(1))
    layer.raw("bias", {outputs});
  return layer.unary([=, activation = fusedActivation(layer)](Graph &g, const Blob &x) {
    bool hasRows = x.rank() == 2 && fixed(x.size(1)) == inputs;
    if (!hasRows && fixed(countOf(x.shape)) != inputs)
      refuse("its weights are for ", inputs, " elements, but its input is ", toString(x.shape));
    Blob rows = hasRows ? x : g.reshape(x, {inputs});
    return activation(g, innerProduct(g, rows, g.weight("weight"), g.weight("bias")));
  });
}

/// A Gemm takes [rows, 1, columns] for a matrix too.
static Blob gemmOperand(Graph &g, const Blob &x, bool isTransposed) {
  Blob matrix = x.rank() == 3 ? g.reshape(x, {x.size(0), x.size(2)}) : g.withRank(x, 2);
  return isTransposed ? g.swapLastAxes(matrix) : matrix;
}

/// A vector runs along the columns if it fits them, and else along the rows.
static Blob gemmAddend(Graph &g, const Blob &c, const Blob &product) {
  if (c.rank() == 1 && c.size(0) != 1 && fixed(c.size(0)) != fixed(product.size(1)))
    return g.reshape(c, {c.size(0), 1});
  return g.withRank(c, 2);
}

static Formula gemm(Layer &layer) {
  layer.requireFloat(18);
  layer.ignore({12, 13, 20, 21, 22}); // How ncnn packs and stores the result, and its tiles.
  layer.ignore({7, 8, 9, 10});        // Where no constant has these sizes, the inputs do.
  float alpha = layer.real(0, 1), beta = layer.real(1, 1);
  bool transposesA = layer.flag(2), transposesB = layer.flag(3);
  bool hasUnitAxis = layer.flag(11), transposesResult = layer.flag(14);
  bool isConstantA = layer.flag(4), isConstantB = layer.flag(5), isConstantC = layer.flag(6);

  auto matrix = [&](int rowsId, int columnsId, bool isTransposed) {
    Shape shape{layer.size(rowsId), layer.size(columnsId)};
    return isTransposed ? Shape{shape[1], shape[0]} : shape;
  };
  if (isConstantA)
    layer.flagged("A", matrix(7, 9, transposesA));
  if (isConstantB)
    layer.flagged("B", matrix(9, 8, transposesB));
  if (isConstantC && layer.integer(10) != -1) {
    std::size_t kind = layer.choice(10, 5);
    layer.flagged("C", {kind >= 1 && kind <= 3 ? layer.size(7) : 1, kind >= 3 ? layer.size(8) : 1});
  }

  std::size_t factors = !isConstantA + !isConstantB;
  return layer.merging(factors, factors + !isConstantC, [=](Graph &g, const Blobs &in) {
    Blob a = gemmOperand(g, isConstantA ? g.weight("A") : in[0], transposesA);
    Blob b = gemmOperand(g, isConstantB ? g.weight("B") : in[factors - 1], transposesB);
    Blob y = matMul(g, a, b);
    if (Blob c = in.size() > factors ? in.back() : g.weight("C")) {
      Blob sum = g.apply("Add", {y, g.scale(gemmAddend(g, c, y), beta)});
      requireShape(sum, y.shape, "the sum with C");
      y = sum;
    }
    y = g.scale(transposesResult ? g.swapLastAxes(y) : y, alpha);
    return hasUnitAxis ? g.reshape(y, {y.size(0), 1, y.size(1)}) : y;
  });
}

static Formula embed(Layer &layer) {
  layer.requireFloat(18);
  std::int64_t width = layer.size(0), vocabulary = layer.size(1);
  if (layer.integer(3) != vocabulary * width)
    refuse("parameter 3 should be ", vocabulary * width, ", the product of parameters 0 and 1");
  layer.flagged("weight", {vocabulary, width});
  if (layer.flag(2))
    layer.raw("bias", {width});
  return layer.unary([=](Graph &g, const Blob &x) {
    Blob ids = g.apply("Cast", {g.withRank(x, 1)}, {{"to", static_cast<int>(DType::Int64)}});
    ids = g.apply("Min", {g.apply("Max", {ids, g.ints({0})}), g.ints({vocabulary - 1})});
    Blob rows = g.node("Gather", {g.weight("weight"), ids}, {ids.size(0), width});
    return addBias(g, rows, g.weight("bias"));
  });
}

void addMatrixLayers(LayerTable &layers) {
  layers["InnerProduct"] = innerProductLayer;
  layers["Gemm"] = gemm;
  layers["Embed"] = embed;
  layers["MatMul"] = [](Layer &l) {
    return l.merging(2, 2, [transposesB = l.flag(0)](Graph &g, const Blobs &in) {
      return matMul(g, in[0], transposesB && in[1].rank() > 1 ? g.swapLastAxes(in[1]) : in[1]);
    });
  };
}

} // namespace benday::formats::ncnn
