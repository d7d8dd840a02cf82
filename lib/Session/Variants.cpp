#include "Variants.h"

#include "benday/Driver/Options.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"

namespace benday::session {

/// Each has its own packed weights. One that is given up comes back from the disk's cache.
constexpr std::size_t kMostVariants = 16;

SharedVariant Variants::find(Arguments arguments) const {
  for (const Node *node = newest; node; node = node->older)
    if (SharedVariant variant = node->variant.lock(); variant && variant->accepts(arguments))
      return variant;
  return nullptr;
}

const CompileOptions &Variants::latestOptions() const {
  const Node *node = newest;
  return node ? node->options : options;
}

SharedVariant Variants::add(const CompileOptions &chosen) {
  std::vector<std::string> names;
  for (const Port &input : inputs)
    names.push_back(input.name);
  SharedVariant variant = std::make_unique<Variant>(file, chosen, names);
  ++compiled;
  for (const TensorInfo &input : variant->signature().inputs())
    if (std::ranges::find(inputs, input.name, &Port::name)->dtype != input.dtype)
      refuse(file.label(), ": input \"", input.name, "\" must be ", infoOf(input.dtype).name,
             ", which the file does not declare; give all input shapes");
  newest = nodes.emplace_back(new Node{variant, chosen, newest.load(), variant}).get();
  return variant;
}

void Variants::copyFrom(const Variants &other,
                        llvm::function_ref<SharedVariant(const SharedVariant &)> convert) {
  for (const auto &node : other.nodes)
    if (node->owner) {
      SharedVariant variant = convert(node->owner);
      newest = nodes
                   .emplace_back(new Node{variant, node->options, newest.load(), variant,
                                          node->isGeneral, node->example})
                   .get();
    }
  compiled = other.compiled.load();
  std::tie(seen, decisive, valuesVary, tried, refused) =
      std::tie(other.seen, other.decisive, other.valuesVary, other.tried, other.refused);
}

void Variants::retireIf(llvm::function_ref<bool(const Node &)> isSpare) {
  for (Node *kept = newest; Node *node = kept->older;) {
    if (!isSpare(*node)) {
      kept = node;
      continue;
    }
    kept->older = node->older.load();
    std::exchange(node->owner, nullptr)->retire();
  }
}

void Variants::retireThoseThatNewestCovers() {
  const Node &latest = *newest;
  retireIf([&](const Node &node) {
    if (!node.example)
      return false;
    std::vector<Argument> arguments;
    for (auto [input, shape] : llvm::zip(inputs, *node.example)) {
      auto value = node.options.constants.find(input.name);
      bool isKnown = value != node.options.constants.end();
      if (!isKnown && latest.options.constants.contains(input.name))
        return false;
      arguments.push_back({shape, isKnown ? value->second.bytes.data() : nullptr});
    }
    return latest.owner->accepts(arguments);
  });
}

static std::string bytesOf(const Port &input, const Argument &argument) {
  return {static_cast<const char *>(argument.data),
          static_cast<std::size_t>(elementCount(argument.shape) * infoOf(*input.dtype).bytes)};
}

std::string Variants::valuesIn(Arguments arguments) const {
  std::string values;
  for (auto [input, argument] : llvm::zip(inputs, arguments))
    if (decisive.contains(input.name))
      values += toString(argument.shape) + bytesOf(input, argument);
  return values;
}

void Variants::note(Arguments arguments) {
  constexpr std::size_t kMostCalls = 8;
  seen.resize(graphInputs);
  for (auto [input, argument, shapes] : llvm::zip(inputs, arguments, seen)) {
    if (shapes.size() == kMostCalls)
      shapes.pop_back();
    shapes.emplace_back(argument.shape.begin(), argument.shape.end());
    valuesVary |= decisive.contains(input.name) && decisive[input.name] != bytesOf(input, argument);
  }
}

/// Axes that have always been equal become one symbol, which spares the code a check and lets it
/// merge them. Where all are open, they must also have one name in the file.
CompileOptions Variants::optionsFor(Arguments arguments, Openness openness) const {
  constexpr std::int64_t kLeastUsual = 4;
  CompileOptions chosen = options;
  chosen.countsFromSmallInputs |= valuesVary;
  std::set<std::string> taken;
  for (const Symbol &symbol : symbolsOf(withSizesResolved(file, options)))
    taken.insert(symbol.name);
  std::map<std::pair<std::string, Shape>, Size> symbols;
  for (auto [input, argument, shapes] : llvm::zip(inputs, arguments, seen)) {
    Sizes &shape = chosen.shapes[input.name] =
        input.shape.value_or(Sizes(argument.shape.size(), kOpen));
    std::vector<std::string> names = file.axisNames(input.name);
    names.resize(shape.size());
    for (auto [axis, size, given, inFile] : llvm::enumerate(shape, argument.shape, names)) {
      if (!size.isOpen())
        continue;
      Shape history;
      for (const Shape &earlier : shapes)
        if (earlier.size() == shape.size())
          history.push_back(earlier[axis]);
      size = given;
      if (openness == Openness::None || (openness != Openness::All && llvm::all_equal(history)) ||
          (openness == Openness::VariedButOnes && given == 1))
        continue;
      std::string name = inFile.empty() ? text(input.name, "_", axis) : inFile;
      auto [entry, isNew] = symbols.try_emplace({openness == Openness::All ? name : "", history});
      if (isNew) {
        while (!taken.insert(name).second)
          name += '\'';
        auto usual =
            static_cast<std::int64_t>(llvm::bit_ceil<std::uint64_t>(*llvm::max_element(history)));
        entry->second = Size(
            Symbol{.name = name, .bound = Symbol::kNoBound, .usual = std::max(usual, kLeastUsual)});
      }
      size = entry->second;
    }
  }
  return chosen;
}

/// What tells one choice of symbols from another.
static std::string keyOf(const CompileOptions &options) {
  std::string key = text(options.countsFromSmallInputs);
  for (const Sizes &shape : llvm::make_second_range(options.shapes))
    key += toString(shape);
  // Rings have room for calls of a few times the usual length, and of at least this one.
  constexpr std::int64_t kLeastRoom = 4096;
  if (options.carryAll || !options.carry.empty())
    for (const Symbol &symbol : symbolsOf(options))
      key += text(" ", symbol.usual / kLeastRoom);
  return key;
}

std::vector<CompileOptions> Variants::candidatesFor(Arguments arguments) const {
  CompileOptions varied = optionsFor(arguments, Openness::Varied);
  std::vector candidates{varied, optionsFor(arguments, Openness::VariedButOnes)};
  // A second surprise opens all there is, so that there is no third.
  bool hasOpened = llvm::any_of(nodes, [](const auto &node) { return node->isGeneral; });
  if (hasOpened && !tried.contains(keyOf(varied)))
    candidates.insert(candidates.begin(), optionsFor(arguments, Openness::All));
  else if (hasOpened && decisive.empty())
    candidates.insert(candidates.begin() + 1, optionsFor(arguments, Openness::All));
  return candidates;
}

std::map<Symbol, std::int64_t> Variants::symbolValues(const CompileOptions &chosen,
                                                      Arguments arguments) const {
  std::map<Symbol, std::int64_t> values;
  for (auto [input, argument] : llvm::zip(inputs, arguments))
    for (auto [size, given] : llvm::zip(chosen.shapes.at(input.name), argument.shape))
      if (size.asSymbol())
        values[*size.asSymbol()] = given;
  return values;
}

/// A size of 1 may be broadcast or squeezed, which code for a symbol does not do. An import tells
/// that for a small part of a compile's cost.
bool Variants::wouldRefuseAOne(const CompileOptions &chosen, Arguments arguments) const {
  std::map<Symbol, std::int64_t> values = symbolValues(chosen, arguments);
  if (!llvm::is_contained(llvm::make_second_range(values), 1))
    return false;
  Outcome refuses = attempt([&] {
    return llvm::any_of(outline(file, chosen).slacks, [&](const Size &slack) {
      return slack.valueFor([&](const Symbol &symbol) { return values[symbol]; }) < 0;
    });
  });
  return refuses && refuses.value();
}

/// Fixes no more values than the compiler asks for.
Outcome<SharedVariant> Variants::compileWithValues(CompileOptions chosen, Arguments arguments) {
  for (;;) {
    Outcome variant = attempt([&] { return add(chosen); });
    bool hasMore = false;
    if (variant.needs(Need::Values))
      for (auto [input, argument] : llvm::zip(inputs, arguments)) {
        if (!llvm::is_contained(variant.refusal().need.names, input.name) ||
            chosen.constants.contains(input.name))
          continue;
        chosen.constants[input.name] = Array::copyOf(
            *input.dtype, {argument.shape.begin(), argument.shape.end()}, argument.data);
        decisive.try_emplace(input.name, bytesOf(input, argument));
        if (valuesVary)
          latestObstacle = variant.refusal().what();
        hasMore = true;
      }
    if (hasMore)
      continue;
    if (variant || variant.needs(Need::Values) || variant.needs(Need::Parts) ||
        !chosen.countsFromData || !symbolsOf(chosen).empty())
      return variant;
    // A size that the data decides may be what stands in the way.
    chosen.countsFromData = false;
    Outcome without = compileWithValues(chosen, arguments);
    if (without.needs(Need::Parts))
      without.refusal() = Error(variant.refusal().what(), Need::Parts);
    return without;
  }
}

Outcome<SharedVariant> Variants::compileAsGiven() {
  Outcome variant = compileWithValues(options, {});
  CompileOptions chosen = options;
  for (const Port &input : std::span(inputs).first(graphInputs))
    chosen.shapes[input.name] = *input.shape;
  if (variant)
    tried[keyOf(chosen)].insert("");
  else if (variant.needs(Need::FixedSizes))
    refused[keyOf(chosen)] = variant.refusal().what();
  return variant;
}

void Variants::keepNewest(Arguments arguments, bool isGeneral) {
  Node &latest = *newest;
  latest.isGeneral = isGeneral;
  latest.example.emplace();
  for (const Argument &argument : arguments)
    latest.example->emplace_back(argument.shape.begin(), argument.shape.end());
  if (isGeneral)
    retireThoseThatNewestCovers();
  std::size_t count = 1;
  retireIf([&](const Node &node) {
    ++count;
    return count > kMostVariants && node.example && (!node.isGeneral || count > 2 * kMostVariants);
  });
}

Outcome<SharedVariant> Variants::compileExactly(Arguments arguments, bool countsFromData) {
  CompileOptions exact = optionsFor(arguments, Openness::None);
  exact.countsFromData &= countsFromData;
  std::map<Symbol, std::int64_t> values = symbolValues(exact, arguments);
  for (Sizes &shape : llvm::make_second_range(exact.shapes))
    for (Size &size : shape)
      if (size.asSymbol() && values.contains(*size.asSymbol()))
        size = values[*size.asSymbol()];
  Outcome variant = compileWithValues(exact, arguments);
  // Values that vary and were not compiled in have become symbols.
  if (variant)
    keepNewest(arguments, /*isGeneral=*/countsFromData && valuesVary &&
                              latestOptions().constants.size() == options.constants.size());
  return variant;
}

Outcome<SharedVariant> Variants::compileFor(Arguments all, bool exactly) {
  Arguments arguments = all.first(graphInputs);
  note(arguments);
  latestObstacle.clear();
  if (exactly)
    return compileExactly(arguments, /*countsFromData=*/false);

  std::string reason;
  std::vector<CompileOptions> candidates = candidatesFor(arguments);
  for (const CompileOptions &chosen : candidates) {
    std::string key = keyOf(chosen);
    std::vector<Symbol> symbols = symbolsOf(chosen);
    if (refused.contains(key))
      reason = refused[key];
    if (symbols.empty() || refused.contains(key) ||
        (tried.contains(key) && tried[key].contains(valuesIn(arguments))) ||
        (!symbolsOf(candidates.back()).empty() && key != keyOf(candidates.back()) &&
         wouldRefuseAOne(chosen, arguments)))
      continue;
    Outcome variant = compileWithValues(chosen, arguments);
    if (!variant) {
      reason = refused[key] = variant.refusal().what();
      continue;
    }
    tried[key].insert(valuesIn(arguments));
    keepNewest(arguments, !std::ranges::all_of(symbols, &Symbol::isBounded));
    if (variant.value()->accepts(arguments))
      return variant;
  }

  std::string sizes;
  for (const Node *node = newest; node && sizes.empty(); node = node->older)
    if (const Check *check = node->owner->findUnmet(arguments)) {
      reason = text(file.label(), ": ", check->message);
      sizes = text(check->message, ", but ",
                   node->owner->signature().describe(node->owner->symbolValuesOf(arguments)));
    }
  Outcome variant = compileExactly(arguments, /*countsFromData=*/true);
  if (variant && !reason.empty())
    latestObstacle = reason;
  else if (!variant && !sizes.empty() && !variant.needs(Need::Parts))
    variant.refusal() = Error(text(variant.refusal().what(), "\n", sizes), variant.refusal().need);
  return variant;
}

} // namespace benday::session
