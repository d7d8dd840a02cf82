// Between ONNX's messages and the host's types and arrays.
#pragma once

#include "benday/Support/Array.h"

namespace onnx {
class TensorProto;
class TypeProto;
} // namespace onnx

namespace benday::formats {

/// Null for an ONNX element type that benday lacks.
const DTypeInfo *findDType(int code);

Shape dimsOf(const onnx::TensorProto &tensor);
/// The axes of a tensor type, with `kOpen` for those that have no size.
Sizes declaredShape(const onnx::TypeProto &type);

/// Raw data is not copied, and is kept alive by `owner`. External data is looked for beside
/// `modelPath`.
Array readTensor(const onnx::TensorProto &tensor, std::shared_ptr<const void> owner,
                 const std::string &modelPath);

/// Replaces the type, shape and data of `tensor`.
void writeTensor(onnx::TensorProto &tensor, const Array &array);

} // namespace benday::formats
