// What a name in an ONNX graph can stand for. Only tensors reach the dialect: the length of a
// sequence, and whether an optional has a value, are known while importing.
#pragma once

#include "benday/Dialect/Tensor.h"
#include "benday/Support/Error.h"

namespace benday::importing {

struct Sequence {
  Tensors elements;
  /// If set, further elements that a loop has added, stacked along a first axis.
  Tensor stacked = {};
  /// If set, this stands for the elements before `elements`, which earlier trips of a loop added.
  const void *earlier = nullptr;

  Tensors listAll() const {
    if (earlier)
      refuseFor(Need::Unrolling, "it reads a sequence that grows in its loop");
    Tensors all = elements;
    for (int64_t index : llvm::seq(stacked ? stacked.size(0).fixed("listing a sequence") : 0))
      all.push_back(pick(stacked, 0, index));
    return all;
  }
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
      llvm::append_range(tensors, llvm::concat<const Tensor>(
                                      sequence->elements,
                                      ArrayRef(&sequence->stacked, sequence->stacked ? 1 : 0)));
  }
  return tensors;
}

} // namespace benday::importing
