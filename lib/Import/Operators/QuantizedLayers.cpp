// What ONNX Runtime's quantiser writes: a float formula between quantised inputs and results.

#include "Operators.h"
#include "Quantization.h"

namespace benday::importing {

/// `layer`, which wants the channels on axis 1, on an `x` that may have them last.
static Tensor withChannelsFirst(Tensor x, bool areLast, llvm::function_ref<Tensor(Tensor)> layer) {
  return areLast ? moveAxis(layer(moveAxis(x, -1, 1)), 1, -1) : layer(x);
}

static Tensor quantizedSoftmax(Node &n, Tensor x) {
  // Unlike that of Softmax, the default axis is the last in every opset.
  int64_t axis = normalizeAxis(n.attr("axis", -1), x.rank());
  return softmax(x, axisRange(axis, n.attr<int64_t>("opset") >= 13 ? axis + 1 : x.rank()));
}

static Tensor quantizedConcat(Node &n) {
  Tensors parts{dequantizedInput(n, 2)};
  for (int64_t index = 5; index < n.inputCount(); index += 3)
    parts.push_back(dequantizedInput(n, index));
  return quantizedAs(n, n.applyStandard("Concat", parts)[0], 0, n.input(2).dtype());
}

static Tensor quantizedConv(Node &n) {
  return withChannelsFirst(n.input(0), n.attr("channels_last", 0), [&](Tensor x) {
    Tensors operands{x};
    for (int64_t index : llvm::seq<int64_t>(1, n.inputCount()))
      operands.push_back(n.optionalInput(index));
    return n.applyStandard("QLinearConv", operands)[0];
  });
}

static Tensor quantizedGemm(Node &n) {
  auto matrix = [&](int64_t index, bool isTransposed) {
    requireRank(n.input(index), 2, 2);
    Tensor x = dequantizedInput(n, index, isTransposed ? 0 : 1);
    return isTransposed ? transposeMatrices(x) : x;
  };
  Tensor a = matrix(0, n.attr("transA", 0));
  Tensor y = matMul(a, matrix(3, n.attr("transB", 0)));
  // C counts in the steps of the product, so alpha scales it too.
  if (Tensor c = n.optionalInput(6)) {
    c = broadcast(c, c.rank() < 2 ? y.shape().take_back() : y.shape());
    y = y + dequantized(c, n.input(1) * n.input(4), {}, c.rank() - 1);
  }
  y = scaled(n.attr("alpha", 1.0), y);
  return n.hasInput(7) || n.hasInput(8) ? quantizedAs(n, y, 7, n.input(8).dtype()) : y;
}

/// Input 0, as the values, scale and zero point `a`, times input 1, plus the input `bias`. The
/// optimiser takes the two scales from a Mul, so they come in either order, and in any shape that
/// broadcasts against the product.
static Tensor scaledProduct(Node &n, Tensors a, Tensor scale, Tensor zeroPoint, int64_t bias) {
  auto isSingle = [](Tensor x) { return product(x.shape()) == 1; };
  if (!isSingle(a[1]))
    std::swap(a[1], scale);
  Tensors later;
  Tensor one = full(n.builder(), DType::Float32, {}, 1);
  if (!isSingle(a[1]))
    later.push_back(std::exchange(a[1], one));
  if (scale.rank() > 1 && scale.size(-2) != 1)
    later.push_back(std::exchange(scale, one));
  Tensor b = dequantized(n.input(1), scale, zeroPoint, n.input(1).rank() - 1);
  Tensor y = matMul(dequantized(a[0], a[1], a[2], a[0].rank() - 2), b);
  for (Tensor factor : later)
    y = y * factor;
  return n.hasInput(bias) ? y + n.input(bias) : y;
}

/// W or R as LSTM takes it. It comes transposed, with a scale for each direction or each column.
static Tensor lstmWeights(Node &n, int64_t index, int64_t scaleIndex) {
  requireRank(n.input(index), 3, 3);
  Tensor weights = transposeMatrices(n.input(index));
  Sizes rows = weights.shape().drop_back();
  auto forEachRow = [&](Tensor x) {
    if (!x)
      return x;
    return reshape(broadcast(x.rank() == 1 ? unsqueeze(x, 1) : x, rows), product(rows));
  };
  Tensor matrix = reshape(weights, {product(rows), weights.size(2)});
  Tensor scales = forEachRow(n.input(scaleIndex));
  return reshape(dequantized(matrix, scales, forEachRow(zeroPointInput(n, scaleIndex + 1)), 0),
                 weights.shape());
}

/// ONNX Runtime takes one range for all rows and all steps of the input. One for each row is finer,
/// and lets the layer stream. A short row is multiplied sooner than it would be rounded.
static Tensor roundRowsToBytes(Tensor x) {
  constexpr int64_t kLeastRounded = 64;
  if (x.size(-1).most() < kLeastRounded)
    return x;
  Tensors parts = quantizeDynamically(x, -1);
  return dequantize(parts[0], parts[1], parts[2]);
}

static Tensors dynamicQuantizeLstm(Node &n) {
  Tensors operands{n.input(0), lstmWeights(n, 1, 8), lstmWeights(n, 2, 10)};
  for (int64_t index : llvm::seq(3, 8))
    operands.push_back(n.optionalInput(index));
  // Rounding would stop the gradients of the layers before.
  if (n.hasLoss())
    return n.applyStandard("LSTM", operands);
  return n.applyStandard([](Node &layer) { return lstmLayer(layer, roundRowsToBytes); }, operands);
}

void addQuantizedLayerOperators(OperatorTable &ops) {
  // These are ONNX's, from before those took integers of 16 and 4 bits.
  for (const char *name : {"QuantizeLinear", "DequantizeLinear"})
    ops.addMicrosoft(name, 3, *ops.find(name, 21));
  ops.markAsNarrow({"com.microsoft.QuantizeLinear", "com.microsoft.DequantizeLinear"});

  auto unary = [&](const std::string &name, auto formula) {
    ops.addMicrosoft("QLinear" + name, 5, [formula](Node &n) {
      return quantizedAs(n, formula(n, dequantizedInput(n, 0)), 3, n.input(0).dtype());
    });
  };
  for (const char *name : {"LeakyRelu", "ReduceMean", "Sigmoid"})
    unary(name, [name](Node &n, Tensor x) { return n.applyStandard(name, x)[0]; });
  for (const char *name : {"AveragePool", "GlobalAveragePool"})
    unary(name, [name](Node &n, Tensor x) {
      return withChannelsFirst(x, n.attr("channels_last", 0),
                               [&](Tensor image) { return n.applyStandard(name, image)[0]; });
    });
  unary("Softmax", quantizedSoftmax);

  auto binary = [&](llvm::StringRef name, auto formula) {
    ops.addMicrosoft(name, 8, [formula](Node &n) {
      Tensor a = dequantizedInput(n, 0);
      return quantizedAs(n, formula(a, dequantizedInput(n, 3)), 6, n.input(0).dtype());
    });
  };
  binary("QLinearAdd", std::plus());
  binary("QLinearMul", std::multiplies());
  ops.addMicrosoft("QLinearWhere", 9, [](Node &n) {
    Tensors operands{n.input(0), dequantizedInput(n, 1), dequantizedInput(n, 4)};
    return quantizedAs(n, n.applyStandard("Where", operands)[0], 7, n.input(1).dtype());
  });
  ops.addMicrosoft("QLinearConcat", INT64_MAX, quantizedConcat);

  ops.addMicrosoft("QLinearConv", 9, quantizedConv);
  ops.addMicrosoft("NhwcMaxPool", 1, [](Node &n) {
    return withChannelsFirst(n.input(0), true,
                             [&](Tensor image) { return n.applyStandard("MaxPool", image)[0]; });
  });

  ops.addMicrosoft("QGemm", 9, quantizedGemm);
  ops.addMicrosoft("DynamicQuantizeMatMul", 5, [](Node &n) {
    Tensors a = quantizeDynamically(n.input(0));
    return scaledProduct(n, a, n.input(2), zeroPointInput(n, 3), 4);
  });
  ops.addMicrosoft("MatMulIntegerToFloat", 7, [](Node &n) {
    Tensors a{n.input(0), n.input(2), n.optionalInput(4)};
    return scaledProduct(n, a, n.input(3), zeroPointInput(n, 5), 6);
  });
  ops.addMicrosoft("DynamicQuantizeLSTM", 12, dynamicQuantizeLstm);
}

} // namespace benday::importing
