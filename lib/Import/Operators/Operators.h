// The families of operators, and the few formulas that more than one of them uses.
#pragma once

#include "../OperatorTable.h"

#include "benday/Dialect/Composites.h"

namespace benday::importing {

void addActivationOperators(OperatorTable &ops);
void addArithmeticOperators(OperatorTable &ops);
void addBoxOperators(OperatorTable &ops);
void addCastOperators(OperatorTable &ops);
void addConstantOperators(OperatorTable &ops);
void addControlFlowOperators(OperatorTable &ops);
void addCtcOperators(OperatorTable &ops);
void addExperimentalOperators(OperatorTable &ops);
void addFeatureOperators(OperatorTable &ops);
void addFusedAttentionOperators(OperatorTable &ops);
void addFusedLayerOperators(OperatorTable &ops);
void addFusedNormOperators(OperatorTable &ops);
void addIndexingOperators(OperatorTable &ops);
void addLinearModelOperators(OperatorTable &ops);
void addLoopOperators(OperatorTable &ops);
void addLossOperators(OperatorTable &ops);
void addMatrixOperators(OperatorTable &ops);
void addNgramOperators(OperatorTable &ops);
void addNormalizationOperators(OperatorTable &ops);
void addOptimizerOperators(OperatorTable &ops);
void addPackedWeightOperators(OperatorTable &ops);
void addQuantizationOperators(OperatorTable &ops);
void addQuantizedLayerOperators(OperatorTable &ops);
void addRandomOperators(OperatorTable &ops);
void addRankingOperators(OperatorTable &ops);
void addRecurrentOperators(OperatorTable &ops);
void addReductionOperators(OperatorTable &ops);
void addRegionOperators(OperatorTable &ops);
void addResizeOperators(OperatorTable &ops);
void addSamplingOperators(OperatorTable &ops);
void addSelectionOperators(OperatorTable &ops);
void addSequenceOperators(OperatorTable &ops);
void addShapingOperators(OperatorTable &ops);
void addSignalOperators(OperatorTable &ops);
void addSlicingOperators(OperatorTable &ops);
void addSuppressionOperators(OperatorTable &ops);
void addTreeOperators(OperatorTable &ops);
void addWindowOperators(OperatorTable &ops);

// Activations.cpp, for the recurrent cells and the fused layers.

Tensor leakyRelu(Tensor x, const Operand &slope);
Tensor thresholdedRelu(Tensor x, double threshold);
Tensor elu(Tensor x, double alpha);
Tensor hardSigmoid(Tensor x, double alpha, double beta);
Tensor softsign(Tensor x);
Tensor softplus(Tensor x);
Tensor geluByErf(Tensor x);
Tensor geluByTanh(Tensor x);

// Arithmetic.cpp.

/// `factor * x`, for integers too.
Tensor scaled(double factor, Tensor x);
/// `x * weights`, but 0 where the weight is 0, even for an infinity or a NaN.
Tensor weighted(Tensor x, Tensor weights);
Tensor roundHalfAway(Tensor x);

// Casts.cpp.

/// `x` as float64. If it was a narrower float, a CPU without float64 may go on in float32.
Tensor widenedForAccuracy(Tensor x);
/// `x` as the float type `dtype`. If that has 8 bits, what is too large becomes its largest value.
Tensor saturatingCast(const Node &node, Tensor x, DType dtype);
/// The integer of type `dtype` that is nearest to the float `x`.
Tensor nearestInteger(Tensor x, DType dtype);

// Indexing.cpp.

/// NumPy's `take`, for indices that are in range.
Tensor take(Tensor data, Tensor indices, int64_t axis);
/// The same for known indices, with views in place of a gather where they are regular.
Tensor takeKnown(const Node &node, Tensor data, IntsRef indices, int64_t axis);
/// Each element along `axis`, `count` times in a row.
Tensor repeatEach(Tensor x, int64_t axis, int64_t count);
/// Refuses to work out so many indices, before the memory for them is asked for.
void requireFewIndices(double count);

// Losses.cpp.

/// Combines all of `losses` as the attribute "reduction" of a PopART loss says. For the mean,
/// `count` may replace the number of elements.
Tensor reduceLosses(Node &node, Tensor losses, Tensor count = {});

// Ramps.cpp.

/// `take` as a window, if that input is a matrix of indices that describes one. Otherwise null.
Tensor takeEvenly(Node &n, Tensor data, int64_t indicesInput, int64_t axis);

// Recurrent.cpp.

/// ONNX's LSTM, whose input and state pass through `beforeProduct` on their way to the weights.
Tensors lstmLayer(Node &n, Tensor (*beforeProduct)(Tensor));

// Reductions.cpp.

/// The first or last index along `axis` of a largest or smallest element. The axis stays.
Tensor indexOfExtreme(Combiner combiner, Tensor x, int64_t axis, bool last = false);
/// The `p`th root of `total`, with a gradient of 0 and not NaN where that is 0.
Tensor rootOf(Tensor total, int64_t p);
/// The `p`-norm of `x`, given how to add up the powers. Those overflow long before the norm does,
/// so it is computed and given in float64.
Tensor normOf(Tensor x, int64_t p, llvm::function_ref<Tensor(Tensor)> addUp);
/// For each element of the bool vector `flags`, how many are set up to and including it.
Tensor runningCount(Tensor flags);

// Selection.cpp.

Tensor flattened(Tensor x);
/// The positions of the set elements of a bool vector, followed by zeros up to `most`.
Tensor positionsOfSet(Tensor flags, const Size &most);
/// The positions of the set elements of a bool vector. `kept` is as for `Node::valueFromData`.
Tensor selectPositions(Node &n, Tensor flags, Tensors kept = {});
/// For each axis of `shape`, the index along it of each of the row-major `positions`.
Tensors unravel(Tensor positions, const Sizes &shape);

// Shaping.cpp.

/// Refuses a tensor that the operator cannot take. `what` names it.
void requireShape(Tensor x, const Sizes &shape, llvm::StringRef what);
/// The same, but sizes that only a call tells are checked there.
Tensor withShape(Tensor x, const Sizes &shape, llvm::StringRef what);
void requireRank(Tensor x, int64_t least, int64_t most = INT64_MAX);
/// An input of `count` integers, as int64 of shape [count].
Tensor integerVector(Tensor x, const Size &count, llvm::StringRef what);

// Slicing.cpp.

/// Cuts `x` into parts of these sizes, which must add up to the axis.
Tensors splitInto(Tensor x, int64_t axis, const Sizes &sizes);

// Sorting.cpp.

/// Integers, of 32 bits where those suffice, that are in the order of `x`. The zeros are equal, and
/// NaN is the largest value, as in NumPy and PyTorch.
Tensor sortKeys(Tensor x);
/// The indices along `axis` of the `k` largest or smallest elements, best first. Ties go to the
/// lower index.
Tensor indicesOfBest(Combiner combiner, Tensor x, int64_t axis, const Size &k);

// Windows.cpp.

/// The strides, dilations and pads of a window over `rank` axes, as the attributes spell them out.
ConvGeometry readGeometry(Node &node, size_t rank);
/// The sizes of the window of `weights`, which must agree with input 0 and "kernel_shape".
Shape kernelSizes(Node &node, Tensor weights);
/// The convolution that the node's attributes describe.
Tensor convolve(Node &node, Tensor x, Tensor weights);
/// `bias` may be null.
Tensor addChannelBias(Tensor y, Tensor bias);

} // namespace benday::importing
