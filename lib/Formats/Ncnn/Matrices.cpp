// Products of matrices, and the lookup of their rows.

#include "Quantization.h"

#include "llvm/ADT/StringExtras.h"

namespace benday::formats::ncnn {

static Blob addBias(const Blob &y, const Blob &bias) { return bias ? map("Add", {y, bias}) : y; }

Blob product(const Blob &a, const Blob &b) {
  Blob left = a.rank() == 1 ? withRank(a, 2) : a;
  Blob right = b.rank() == 1 ? reshape(b, {b.size(0), 1}) : b;
  if (left.size(-1) != right.size(-2) && left.size(-1).fixed() != right.size(-2).fixed())
    refuse("it cannot multiply ", toString(a.shape), " by ", toString(b.shape));
  Sizes shape = jointShape(left.shape.drop_back(2), right.shape.drop_back(2));
  shape.insert(shape.end(), {left.size(-2), right.size(-1)});
  Blob y = node("MatMul", {left, right}, shape);
  if (a.rank() == 1)
    shape.erase(shape.end() - 2);
  if (b.rank() == 1 && shape.size() > 1)
    shape.pop_back();
  return reshape(y, shape);
}

Blob innerProduct(const Blob &x, const Blob &weights, const Blob &bias) {
  return addBias(product(x, moveAxis(weights, -1, -2)), bias);
}

static Formula innerProductLayer(Layer &layer) {
  std::int64_t outputs = layer.size(0), inputs = layer.remainingSize(2, {outputs});
  layer.flagged("weight", {outputs, inputs});
  if (layer.flag(1))
    layer.raw("bias", {outputs});
  std::optional<Quantization> quantization;
  if (layer.integer(8) != 0)
    quantization.emplace(layer, outputs, /*roundsResult=*/false);
  return layer.unary([=, activation = fusedActivation(layer)](Graph &g, const Blob &x) {
    bool hasRows = x.rank() == 2 && x.size(1).fixed() == inputs;
    if (!hasRows && countOf(x.shape).fixed() != inputs)
      refuse("its weights are for ", inputs, " elements, but its input is ", toString(x.shape));
    Blob rows = hasRows ? x : reshape(x, {inputs});
    if (!quantization)
      return activation(g, innerProduct(rows, g.weight("weight"), g.weight("bias")));
    Blob matrix = Quantization::input(g, withRank(rows, 2));
    Blob sums = node("MatMulInteger", {matrix, moveAxis(Quantization::weights(g), 0, 1)},
                     {matrix.size(0), outputs});
    return activation(g, withRank(Quantization::rescale(g, sums, 1), rows.rank()));
  });
}

/// A Gemm takes [rows, 1, columns] for a matrix too.
static Blob gemmOperand(const Blob &x, bool isTransposed) {
  Blob matrix = x.rank() == 3 ? reshape(x, {x.size(0), x.size(2)}) : withRank(x, 2);
  return isTransposed ? moveAxis(matrix, -1, -2) : matrix;
}

/// A vector runs along the columns if it fits them, and else along the rows.
static Blob gemmAddend(const Blob &c, const Blob &y) {
  if (c.rank() == 1 && c.size(0) != 1 && c.size(0).fixed() != y.size(1).fixed())
    return reshape(c, {c.size(0), 1});
  return withRank(c, 2);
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
    Blob a = gemmOperand(isConstantA ? g.weight("A") : in[0], transposesA);
    Blob b = gemmOperand(isConstantB ? g.weight("B") : in[factors - 1], transposesB);
    Blob y = product(a, b);
    if (Blob c = in.size() > factors ? in.back() : g.weight("C")) {
      Blob sum = map("Add", {y, scale(gemmAddend(c, y), beta)});
      requireShape(sum, y.shape, "the sum with C");
      y = sum;
    }
    y = scale(transposesResult ? moveAxis(y, -1, -2) : y, alpha);
    return hasUnitAxis ? reshape(y, {y.size(0), 1, y.size(1)}) : y;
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
    Blob ids = map("Cast", {withRank(x, 1)}, {{"to", static_cast<int>(DType::Int64)}});
    ids = map("Min", {map("Max", {ids, g.ints({0})}), g.ints({vocabulary - 1})});
    Blob rows = node("Gather", {g.weight("weight"), ids}, {ids.size(0), width});
    return addBias(rows, g.weight("bias"));
  });
}

static Formula einsumLayer(Layer &layer) {
  std::string equation;
  for (std::int64_t code : layer.integers(0))
    equation += code > ' ' && code <= '~' ? static_cast<char>(code) : '?';
  bool isTrace = equation == "ii";
  auto [left, right] = llvm::StringRef(equation).split("->");
  llvm::SmallVector<std::string> terms;
  for (llvm::StringRef term : llvm::split(left, ','))
    terms.push_back(term.str());
  // ncnn goes by the count of the result's letters alone.
  if (left.find_first_not_of("ijklmnopqrstuvwx,") != llvm::StringRef::npos ||
      (!isTrace && (right.empty() || !llvm::StringRef("ijkl").starts_with(right))))
    refuse("its equation \"", equation, "\" should have the letters i to x, and a result that ",
           "starts at i and goes on in order");
  return layer.merging(
      terms.size(), terms.size(), [=, result = right.str()](Graph &, const Blobs &in) {
        std::map<char, Size> sizes;
        for (auto [term, x] : llvm::zip(terms, in)) {
          requireRank(x, std::ssize(term), std::ssize(term));
          Sizes expected;
          for (auto [letter, size] : llvm::zip(term, x.shape))
            expected.push_back(sizes.try_emplace(letter, size).first->second);
          requireShape(x, expected, "an input");
        }
        Sizes shape;
        for (char letter : result) {
          if (!sizes.contains(letter))
            refuse("no input of \"", equation, "\" has the axis ", letter);
          shape.push_back(sizes[letter]);
        }
        Blob y = node("Einsum", in, shape, {{"equation", isTrace ? "ii->" : equation}});
        return isTrace ? reshape(y, 1) : y;
      });
}

void addMatrixLayers(LayerTable &layers) {
  layers["Einsum"] = einsumLayer;
  layers["InnerProduct"] = innerProductLayer;
  layers["Gemm"] = gemm;
  layers["Embed"] = embed;
  layers["MatMul"] = [](Layer &l) {
    return l.merging(2, 2, [transposesB = l.flag(0)](Graph &, const Blobs &in) {
      return product(in[0], transposesB && in[1].rank() > 1 ? moveAxis(in[1], -1, -2) : in[1]);
    });
  };
}

} // namespace benday::formats::ncnn
