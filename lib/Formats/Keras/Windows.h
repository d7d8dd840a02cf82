// The convolutions and pools that other layers and operations are made of. Inputs and results have
// their channels first, and the options are those of the `call`.
#pragma once

#include "Call.h"

namespace benday::formats::keras {

/// `x` of `rank` spatial axes, from the layer's data format.
Tensor channelsFirst(Call &call, const Tensor &x, std::int64_t rank);
Tensor inLayerFormat(Call &call, const Tensor &y);

/// Takes the kernel [k..., a, b] that the file has to ONNX's [b, a, k...].
Tensor onnxKernel(const Tensor &kernel);
/// The kernel [k..., a, b].
Tensor readKernel(Call &call, const std::string &role, std::int64_t rank, const Size &a,
                  const Size &b);
/// Absent if the layer has none.
Tensor readBias(Call &call, const Size &channels);

/// A count for each spatial axis. TensorFlow may list one for the batch and the channels too.
Ints windowOption(Call &call, const char *key, std::int64_t rank,
                  const std::optional<Ints> &fallback = {});
/// Slides a window over the first input, with the layer's padding.
Tensor slideWindow(Call &call, std::string_view type, const Tensors &inputs, const Size &channels,
                   const Ints &sizes, const Ints &strides, const Ints &dilations,
                   Attributes attributes);
Tensor convolve(Call &call, const Tensor &x, const Tensor &kernel, const Size &groups,
                const Tensor &bias);
/// The kernel is [k..., filters, channels].
Tensor convolveTransposed(Call &call, const Tensor &x, const Tensor &kernel, const Tensor &bias);
/// `type` is "MaxPool" or "AveragePool".
Tensor pool(Call &call, std::string_view type, const Tensor &x);
/// The same with windows that tile `x` into the layer's "output_size".
Tensor poolAdaptively(Call &call, std::string_view type, const Tensor &input);

} // namespace benday::formats::keras
