#include "ElementType.h"

#include "benday/Support/Error.h"

#include <cstring>

namespace benday {

using namespace api;

/// The code needs no more than natural alignment, but is faster with that of a cache line.
constexpr std::align_val_t kAlignment{64};

detail::ElementType api::elementTypeFor(DType dtype) {
  // C++ has no types for the others, so their codes are what a program gets.
  const DTypeInfo &info = infoOf(dtype);
  return {info.isInNumpy() ? info.kind : 'u', static_cast<std::size_t>(info.bytes)};
}

std::string api::nameOf(detail::ElementType type) {
  for (const DTypeInfo &info : allDTypes())
    if (info.kind == type.kind && static_cast<std::size_t>(info.bytes) == type.bytes)
      return std::string(info.name);
  return text("a type of ", type.bytes, " bytes");
}

Tensor::Tensor(std::string label, std::string name, Shape shape, detail::ElementType element)
    : label(std::move(label)), tensorName(std::move(name)), sizes(std::move(shape)),
      element(element), count(elementCount(sizes)),
      memory(operator new(count *element.bytes, kAlignment)) {
  std::memset(memory, 0, count * element.bytes);
}

void Tensor::resize(std::size_t axis, std::int64_t length) {
  if (std::exchange(sizes[axis], length) != length)
    count = elementCount(sizes);
}

Tensor::~Tensor() { operator delete(memory, kAlignment); }

std::string Tensor::type() const { return nameOf(element); }

void Tensor::refuseType(detail::ElementType wanted) const {
  refuse(label, ": \"", name(), "\" holds ", type(), ", not ", nameOf(wanted),
         "; use data<T>() with that type");
}

void Tensor::refuseIndex(std::size_t index) const {
  refuse(label, ": \"", name(), "\" has ", count, " elements, and so none at ", index);
}

} // namespace benday
