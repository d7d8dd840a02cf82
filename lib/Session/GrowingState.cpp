#include "GrowingState.h"

#include "benday/Support/Error.h"

namespace benday::session {

/// Exchanges two runs of axes: those before `middle`, and those from there up to `end`.
static Array swapAxes(const Array &array, std::int64_t middle, std::int64_t end) {
  std::span shape(array.shape);
  std::int64_t rows = elementCount(shape.first(middle)),
               columns = elementCount(shape.subspan(middle, end - middle));
  std::int64_t bytes = elementCount(shape.subspan(end)) * infoOf(array.dtype).bytes;
  auto storage = std::make_shared<std::vector<std::byte>>(array.bytes.size());
  for (std::int64_t row = 0; row < rows; ++row)
    for (std::int64_t column = 0; column < columns; ++column)
      std::copy_n(array.bytes.data() + (row * columns + column) * bytes, bytes,
                  storage->data() + (column * rows + row) * bytes);
  Shape swapped = array.shape;
  std::rotate(swapped.begin(), swapped.begin() + middle, swapped.begin() + end);
  return {array.dtype, swapped, *storage, storage};
}

NamedArrays asStored(NamedArrays arrays, const Signature &signature) {
  for (const StateSlot &slot : signature.states) {
    if (!slot.growingAxis)
      continue;
    if (arrays.contains(slot.lengthName()))
      refuse("there is no state \"", slot.lengthName(), "\"; it follows from \"", slot.tensor.name,
             "\"");
    auto given = arrays.find(slot.tensor.name);
    if (given == arrays.end() || given->second.shape.size() != slot.tensor.shape.size())
      continue;
    given->second = swapAxes(given->second, *slot.growingAxis, *slot.growingAxis + 1);
    arrays[slot.lengthName()] = Array::copyOf(DType::Int64, {}, given->second.shape.data());
  }
  return arrays;
}

void presentToUser(NamedArrays &arrays, const StateSlot &slot) {
  arrays[slot.tensor.name] = swapAxes(arrays[slot.tensor.name], 1, *slot.growingAxis + 1);
  arrays.erase(slot.lengthName());
}

} // namespace benday::session
