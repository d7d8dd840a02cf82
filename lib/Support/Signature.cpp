#include "benday/Support/Signature.h"

#include "benday/Support/Error.h"
#include "benday/Support/Limits.h"

#include "llvm/Support/MathExtras.h"

namespace benday {

std::size_t Signature::givenSymbols() const {
  return std::ranges::find_if(symbols, &Symbol::isFromData) - symbols.begin();
}

std::int64_t Signature::valueOf(const Size &size, std::span<const std::int64_t> values) const {
  return size.isFixed() ? size.constant() : size.valueFor([&](const Symbol &symbol) {
    return values[std::ranges::find(symbols, symbol) - symbols.begin()];
  });
}

Shape Signature::peakShape(const TensorInfo &tensor, std::span<const std::int64_t> values) const {
  Shape shape;
  for (const Size &size : tensor.shape)
    shape.push_back(std::max<std::int64_t>(
        valueOf(size.hasSymbolFrom(Symbol::Source::Data) ? peakOf(size) : size, values), 0));
  return shape;
}

std::string Signature::describe(std::span<const std::int64_t> values) const {
  std::string all;
  for (std::size_t index = 0; index < values.size(); ++index)
    all += text(index == 0 ? "" : " and ", symbols[index].name,
                symbols[index].isFromData() ? " is up to " : " is ", values[index]);
  return all;
}

/// Two programs never run at once, so they share their shelves.
static std::int64_t addUpShelves(const std::vector<Entry> &entries,
                                 llvm::function_ref<std::int64_t(const Size &)> bytesOf) {
  std::uint64_t most = 0;
  for (const Entry &entry : entries) {
    std::uint64_t total = 0;
    for (const Sizes &shelf : entry.shelves) {
      std::int64_t longest = 0;
      for (const Size &bytes : shelf)
        longest = std::max(longest, bytesOf(bytes));
      total = llvm::SaturatingAdd<std::uint64_t>(total, longest);
    }
    most = std::max(most, total);
  }
  if (most > kMostArenaBytes)
    refuse("a call would take ", most, " bytes, which is over the limit of ", kMostArenaBytes >> 30,
           " GiB; use smaller shapes or a lower bound");
  return static_cast<std::int64_t>(most);
}

std::int64_t Signature::shelfBytes(std::span<const std::int64_t> values) const {
  return addUpShelves(entries, [&](const Size &bytes) { return valueOf(bytes, values); });
}

std::int64_t Signature::mostContextBytes() const {
  for (const Symbol &symbol : symbols)
    if (!symbol.isBounded())
      refuse("the data decides the size \"", symbol.name,
             "\", and the graph sets it no limit; give one with --bound ", symbol.name,
             "=N or setBound, or fix the inputs that it follows from with --const or setConstant");
  std::int64_t shelves = addUpShelves(entries, [](const Size &bytes) { return bytes.most(); });
  return contextBytes + static_cast<std::int64_t>(llvm::alignTo(shelves, kContextAlignment));
}

} // namespace benday
