// What a name in an ONNX graph can stand for. Only tensors reach the dialect: the length of a
// sequence, and whether an optional has a value, are known while importing.
#pragma once

#include "benday/Dialect/Tensor.h"

namespace benday::importing {

struct Sequence {
  Tensors elements;
};

/// An optional without a value. One with a value is just that value.
struct Nothing {};

using Item = std::variant<Tensor, Sequence, Nothing>;
using Items = SmallVector<Item, 2>;

inline Items itemsOf(ArrayRef<Tensor> tensors) { return {tensors.begin(), tensors.end()}; }

inline bool areTensors(ArrayRef<Item> items) {
  return llvm::all_of(items, [](const Item &item) { return std::holds_alternative<Tensor>(item); });
}

/// Every tensor of `items`, in order.
inline Tensors tensorsIn(ArrayRef<Item> items) {
  Tensors tensors;
  for (const Item &item : items) {
    if (const auto *tensor = std::get_if<Tensor>(&item))
      tensors.push_back(*tensor);
    else if (const auto *sequence = std::get_if<Sequence>(&item))
      llvm::append_range(tensors, sequence->elements);
  }
  return tensors;
}

} // namespace benday::importing
