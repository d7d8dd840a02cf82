// Between ONNX's TensorProto and arrays.
#pragma once

#include "benday/Support/Array.h"

namespace onnx {
class TensorProto;
} // namespace onnx

namespace benday {

/// Raw data is not copied, and is kept alive by `owner`. External data is looked for in `folder`.
Array readTensor(const onnx::TensorProto &tensor, std::shared_ptr<const void> owner,
                 const std::string &folder);

/// Replaces the type, shape and data of `tensor`.
void writeTensor(onnx::TensorProto &tensor, const Array &array);

} // namespace benday
