// An archive is a checksum and a record. A record is the count of its fields and then each of them,
// and a reader leaves those that are missing at their defaults. So a new field goes last in its
// list, and older archives stay readable. The structured bindings fail to compile when a struct
// gains a field, which the cache's key would otherwise miss.
#include "Archive.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

#include <cstring>

namespace benday::storage {

namespace {

/// Writes values, or reads them back, by one description of each type.
class Archiver {
public:
  Archiver() = default;
  explicit Archiver(std::string_view bytes) : unread(bytes), isReading(true) {}

  template <typename Scalar>
    requires std::is_scalar_v<Scalar>
  void visit(Scalar &value) {
    if (isReading)
      take(sizeof value).copy(reinterpret_cast<char *>(&value), sizeof value);
    else
      written.append(reinterpret_cast<const char *>(&value), sizeof value);
  }

  void visit(std::string &value) {
    std::uint64_t size = count(value.size());
    if (isReading) {
      value = take(size);
      return;
    }
    // With room to spare, so that the few bytes around an object do not have it copied again.
    written.reserve(written.size() + size + size / 8);
    written += value;
  }

  template <typename Element>
  void visit(std::vector<Element> &elements) {
    elements.resize(count(elements.size()));
    for (Element &element : elements)
      visit(element);
  }

  template <typename Mapped>
  void visit(std::map<std::string, Mapped> &map) {
    std::vector<std::pair<std::string, Mapped>> entries(map.begin(), map.end());
    visit(entries);
    if (isReading)
      map = {entries.begin(), entries.end()};
  }

  template <typename Mapped>
  void visit(std::pair<std::string, Mapped> &entry) {
    record(entry.first, entry.second);
  }

  template <typename Held>
  void visit(std::optional<Held> &held) {
    if (count(held.has_value()) != 0)
      visit(isReading ? held.emplace() : *held);
  }

  void visit(Array &array) {
    std::string bytes(reinterpret_cast<const char *>(array.bytes.data()), array.bytes.size());
    record(array.dtype, array.shape, bytes);
    if (isReading)
      array = Array::copyOf(array.dtype, array.shape, bytes.data());
  }

  void visit(PatternSet &patterns) {
    std::vector names(patterns.enabled().begin(), patterns.enabled().end());
    visit(names);
    if (!isReading)
      return;
    patterns = PatternSet(PatternSet::Level::NoPatterns);
    for (const std::string &name : names)
      patterns.enable(name, true);
  }

  void visit(std::optional<Optimizer> &held) {
    if (count(held.has_value()) == 0)
      return;
    auto members = (isReading ? held.emplace(Optimizer::Rule::SGD) : *held).members();
    std::apply([&](auto &...each) { record(each...); }, members);
  }

  template <typename Pair>
    requires llvm::is_one_of<Pair, Size::Term, SizeSlot, Accumulation, Ranks, Optimizer::Setting,
                             Optimizer::NormLimit>::value
  void visit(Pair &pair) {
    auto &[first, second] = pair;
    record(first, second);
  }

  template <typename Triple>
    requires llvm::is_one_of<Triple, TensorInfo, KernelSite, Recipe, TrainingInterface>::value
  void visit(Triple &triple) {
    auto &[first, second, third] = triple;
    record(first, second, third);
  }

  /// The peak serves only the command that compiles.
  void visit(CompiledObject &object) {
    [[maybe_unused]] auto &[signature, bytes, sites, peak] = object;
    record(signature, bytes, sites);
  }

  template <typename Quadruple>
    requires llvm::is_one_of<Quadruple, Size::Factor, Symbol, StateSlot, Check,
                             WeightInterface>::value
  void visit(Quadruple &quadruple) {
    auto &[first, second, third, fourth] = quadruple;
    record(first, second, third, fourth);
  }

  void visit(Entry &entry) {
    auto &[name, inputs, outputs, sizes, shelves] = entry;
    record(name, inputs, outputs, sizes, shelves);
  }

  void visit(Size &size) {
    bool isOpen = size.isOpen();
    std::int64_t constant = size.constant();
    std::vector<Size::Term> terms = size.terms();
    record(isOpen, constant, terms);
    if (isReading)
      size = isOpen ? kOpen : Size(constant, terms);
  }

  void visit(ModelFile::Contents &contents) {
    auto &[onnx, layers, weights, sourceDigest, format] = contents;
    record(onnx, layers, weights, sourceDigest, format);
  }

  void visit(Signature &signature) {
    auto &[name, entries, symbols, states, checks, contextBytes, constantBytes, threads, training,
           exchanged, hasRings, streamFingerprint, loadable, delay] = signature;
    record(name, entries, symbols, states, checks, contextBytes, constantBytes, threads, training,
           exchanged, hasRings, streamFingerprint, loadable, delay);
  }

  void visit(CompileOptions &options) {
    auto &[shapes, axisNames, bounds, countsFromData, countsFromSmallInputs, constants, uint8,
           outputs, carry, carryAll, hidesState, streamInterface, loadableWeights, seed, loss, wrt,
           optimizer, freeze, train, skipNonFinite, onlyPredicts, predictsLoss, accumulation, ranks,
           trainingInterface, results, variableWeights, patterns, roundsProducts, threads, name,
           target, cpu, machineChanges, marksKernels] = options;
    std::map<std::string, Shape> numbers;
    std::optional<Symbol> extent;
    // As Python has it, which wrote all the archives that lack this field.
    if (isReading)
      countsFromSmallInputs = false;
    record(numbers, extent, constants, uint8, outputs, carry, carryAll, loss, wrt, optimizer,
           freeze, accumulation, ranks, trainingInterface, results, variableWeights, patterns,
           threads, name, target, cpu, marksKernels, seed, train, skipNonFinite, onlyPredicts,
           axisNames, shapes, bounds, countsFromData, countsFromSmallInputs, hidesState,
           streamInterface, loadableWeights, predictsLoss, roundsProducts, machineChanges);
    // The first archives have numbers for shapes, with these two for what is not fixed.
    for (const auto &[input, shape] : numbers) {
      Sizes &sizes = shapes[input] = shape;
      std::ranges::replace(sizes, Size(-1), kOpen);
      if (extent)
        std::ranges::replace(sizes, Size(INT64_MIN), Size(*extent));
    }
  }

  std::string written;
  std::string_view unread;

private:
  std::uint64_t count(std::uint64_t known) {
    visit(known);
    return known;
  }

  template <typename... Fields>
  void record(Fields &...fields) {
    std::uint64_t present = count(sizeof...(fields));
    if (present > sizeof...(fields))
      refuse("it was written by a newer benday; upgrade this one");
    std::uint64_t index = 0;
    ((index++ < present ? visit(fields) : void()), ...);
  }

  std::string_view take(std::uint64_t size) {
    if (size > unread.size())
      refuse("it is cut off; write it again");
    return std::exchange(unread, unread.substr(size)).substr(0, size);
  }

  bool isReading = false;
};

} // namespace

template <typename Root>
static std::string writeArchive(const Root &root) {
  Archiver writer;
  std::uint64_t checksum = 0;
  writer.visit(checksum);
  // Writing changes nothing.
  writer.visit(const_cast<Root &>(root));
  checksum = llvm::xxh3_64bits(llvm::StringRef(writer.written).drop_front(sizeof checksum));
  std::memcpy(writer.written.data(), &checksum, sizeof checksum);
  return std::move(writer.written);
}

template <typename Root>
static Root readArchive(std::string_view bytes) {
  Archiver reader(bytes);
  std::uint64_t checksum = 0;
  reader.visit(checksum);
  if (checksum != llvm::xxh3_64bits(reader.unread))
    refuse("it is cut off or damaged; write it again");
  Root root;
  reader.visit(root);
  return root;
}

std::string archive(const CompileOptions &options) { return writeArchive(options); }
std::string archive(const CompiledObject &object) { return writeArchive(object); }
std::string archive(const Recipe &recipe) { return writeArchive(recipe); }

CompiledObject unarchiveObject(std::string_view bytes) {
  return readArchive<CompiledObject>(bytes);
}
Recipe unarchiveRecipe(std::string_view bytes) { return readArchive<Recipe>(bytes); }

} // namespace benday::storage
