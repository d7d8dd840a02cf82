// The element types of the operands and results of tensor operations.
#pragma once

#include "Options.h"

namespace benday::formats::keras {

DType dtypeNamed(const std::string &name);

inline DType floatTypeFor(DType dtype) { return isFloat(dtype) ? dtype : DType::Float32; }
inline DType numberTypeFor(DType dtype) { return dtype == DType::Bool ? DType::Int32 : dtype; }

/// A constant of a config: a literal, or an array that states its type.
Tensor constantFromJson(GraphWriter &graph, const Json &value);

/// The type that Keras gives the sum of `tensors`. Types of 64 bits stay so, as on TensorFlow.
DType jointType(const Tensors &tensors);

/// `tensors` as `dtype`. A literal keeps all the digits that the type can hold.
Tensors castAll(Tensors tensors, DType dtype);

/// `tensors`, whose joint type is `dtype`, in the type that their nodes compute in. ONNX lacks
/// arithmetic on bools and short integers, and several nodes in a narrow float could overflow.
Tensors workingCopies(const Tensors &tensors, DType dtype);

/// `formula` of the working copies of `tensors`, with a result of type `dtype`.
template <typename Formula>
Tensor computeAs(DType dtype, const Tensors &tensors, const Formula &formula) {
  return cast(formula(workingCopies(tensors, dtype)), dtype);
}

} // namespace benday::formats::keras
