#pragma once

#include "Call.h"

namespace benday::formats::keras {

/// `keras.ops.rearrange`, which splits, moves and joins axes by a pattern: "b (h w) c -> b h w c".
Tensor rearrange(Call &call);

} // namespace benday::formats::keras
