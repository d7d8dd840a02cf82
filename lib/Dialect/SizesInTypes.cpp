// How a tensor's type carries its sizes, and how they are written in text.

#include "benday/Dialect/Ops.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace benday {

using mlir::AsmParser;
using mlir::ShapedType;

Size plainExtent() { return Size(Symbol{"extent", INT32_MAX, Symbol::Source::Loop}); }

Size loopSymbol(const std::string &name, const Size &limit) {
  int64_t bound = std::min(limit.most(), Symbol::kNoBound), usual = Sizes(limit).usual().front();
  return Size(Symbol{name, bound, Symbol::Source::Loop, usual < bound ? usual : 0});
}

mlir::RankedTensorType tensorType(const Sizes &shape, mlir::Type element) {
  Ints dimensions;
  Sizes formulas;
  for (const Size &size : shape) {
    dimensions.push_back(size.isFixed() ? size.fixed() : ShapedType::kDynamic);
    if (!size.isFixed())
      formulas.push_back(size);
  }
  if (llvm::all_of(formulas, [](const Size &size) { return size == plainExtent(); }))
    return mlir::RankedTensorType::get(dimensions, element);
  return mlir::RankedTensorType::get(dimensions, element,
                                     SizesAttr::get(element.getContext(), formulas));
}

Sizes sizesIn(mlir::Type tensor) {
  auto type = mlir::cast<mlir::RankedTensorType>(tensor);
  auto encoding = mlir::dyn_cast_or_null<SizesAttr>(type.getEncoding());
  Sizes shape = type.getShape();
  for (size_t next = 0; Size &size : shape)
    if (ShapedType::isDynamic(size.fixed()))
      size = encoding ? encoding.getSizes()[next++] : plainExtent();
  return shape;
}

Size ExtentOp::getSize() { return getFormula() ? getFormula()->getSizes().front() : plainExtent(); }

Sizes SliceOp::getFirsts() {
  Sizes firsts = getStarts();
  for (auto [first, whole] : llvm::zip(firsts, shapeOf(getInput())))
    if (first.isFixed() && first.fixed() < 0 && !whole.isFixed())
      first += whole;
  return firsts;
}

Sizes sizesUsedBy(Operation *op) {
  Sizes sizes;
  auto function = mlir::dyn_cast<mlir::func::FuncOp>(op);
  for (Value value : function ? mlir::ValueRange(function.getArguments()) : op->getResults())
    if (!mlir::cast<ShapedType>(value.getType()).hasStaticShape())
      llvm::append_range(sizes, shapeOf(value));
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ExtentOp number) { sizes.push_back(number.getSize()); })
      .Case([&](SliceOp slice) { llvm::append_range(sizes, slice.getFirsts()); })
      .Case([&](PadOp pad) { llvm::append_range(sizes, pad.getLow()); })
      .Case([&](RequireOp require) { sizes.push_back(require.getSlack()); })
      .Case([&](SizeOp size) { sizes.push_back(size.getSymbol()); });
  return sizes;
}

std::vector<Symbol> symbolsOf(Operation *function) {
  std::vector<Symbol> symbols;
  function->walk<mlir::WalkOrder::PreOrder>([&](Operation *op) {
    for (const Size &size : sizesUsedBy(op))
      size.addSymbolsTo(symbols);
  });
  std::erase_if(symbols,
                [](const Symbol &symbol) { return symbol.source == Symbol::Source::Loop; });
  std::ranges::stable_partition(symbols, std::not_fn(&Symbol::isFromData));
  return symbols;
}

std::vector<Symbol> symbolsDefinedIn(Operation *op) {
  std::vector<Symbol> symbols;
  op->walk([&](SizeOp size) { size.getSymbol().addSymbolsTo(symbols); });
  return symbols;
}

llvm::hash_code hash_value(const Sizes &sizes) {
  llvm::hash_code hash(sizes.size());
  for (const Size &size : sizes) {
    hash = llvm::hash_combine(hash, size.constant());
    for (const Size::Term &term : size.terms())
      hash = llvm::hash_combine(hash, term.coefficient, term.factors.front().symbol.name);
  }
  return hash;
}

mlir::LogicalResult
SizesAttr::verifyEncoding(ArrayRef<int64_t> shape, mlir::Type,
                          llvm::function_ref<mlir::InFlightDiagnostic()> emitError) const {
  if (llvm::count_if(shape, ShapedType::isDynamic) != std::ssize(getSizes()) ||
      llvm::any_of(getSizes(), [](const Size &size) { return size.isFixed(); }))
    return emitError() << "a tensor should have one formula with symbols for each '?'";
  return mlir::success();
}

static mlir::ParseResult parseFormula(AsmParser &parser, Size &total);

static mlir::ParseResult parseFactor(AsmParser &parser, Size &size) {
  int64_t number = 0;
  if (mlir::OptionalParseResult integer = parser.parseOptionalInteger(number);
      integer.has_value()) {
    size = number;
    return *integer;
  }
  std::string name;
  if (parser.parseKeywordOrString(&name))
    return mlir::failure();
  if (parser.parseOptionalLParen()) {
    if (parser.parseColon() || parser.parseInteger(number))
      return mlir::failure();
    int64_t usual = 0;
    if (mlir::succeeded(parser.parseOptionalKeyword("about")) && parser.parseInteger(usual))
      return mlir::failure();
    if (number < 0 || usual < 0)
      refuse("a bound cannot be negative");
    size = Size(Symbol{.name = name, .bound = number, .usual = usual});
    return mlir::success();
  }
  Sizes operands;
  if (parseSizes(parser, operands) || parser.parseRParen())
    return mlir::failure();
  const Size &first = operands.front(), &last = operands.back();
  if ((name == "local" || name == "data") && operands.size() == 1 && first.asSymbol()) {
    Symbol symbol = *first.asSymbol();
    symbol.source = name == "local" ? Symbol::Source::Loop : Symbol::Source::Data;
    size = Size(symbol);
  } else if (name == "floordiv" && operands.size() == 2 && last.isFixed() && last.fixed() > 0) {
    size = floorDiv(first, last.fixed());
  } else if ((name == "min" || name == "max") && operands.size() == 2) {
    size = name == "min" ? smaller(first, last) : larger(first, last);
  } else {
    refuse("expected local(symbol), data(symbol), floordiv(size, positive integer), min(a, b) or "
           "max(a, b)");
  }
  return mlir::success();
}

static mlir::ParseResult parseFormula(AsmParser &parser, Size &total) {
  for (bool isFirst = true;; isFirst = false) {
    bool isNegative = mlir::succeeded(parser.parseOptionalMinus());
    if (!isNegative && !isFirst && parser.parseOptionalPlus())
      return mlir::success();
    Size term = isNegative ? -1 : 1;
    do {
      Size factor;
      if (parseFactor(parser, factor))
        return mlir::failure();
      term *= factor;
    } while (mlir::succeeded(parser.parseOptionalStar()));
    total += term;
  }
}

static mlir::ParseResult parseOrReport(AsmParser &parser, Size &size) {
  try {
    return parseFormula(parser, size);
  } catch (const Error &error) {
    return parser.emitError(parser.getCurrentLocation(), error.what());
  }
}

mlir::ParseResult parseSizes(AsmParser &parser, Sizes &sizes) {
  return parser.parseCommaSeparatedList(
      [&] { return parseOrReport(parser, sizes.emplace_back()); });
}

void printSizes(mlir::AsmPrinter &printer, const Sizes &sizes) {
  auto spell = [](const Symbol &symbol) {
    std::string name;
    llvm::raw_string_ostream stream(name);
    llvm::printEscapedString(symbol.name, stream);
    if (name.empty() || !llvm::all_of(name, llvm::isAlpha))
      name = '"' + name + '"';
    name += text(":", symbol.bound, symbol.usual != 0 ? text(" about ", symbol.usual) : "");
    return symbol.source == Symbol::Source::Caller
               ? name
               : text(symbol.isFromData() ? "data(" : "local(", name, ")");
  };
  llvm::interleaveComma(sizes, printer,
                        [&](const Size &size) { printer << formulaOf(size, spell); });
}

mlir::ParseResult parseSizeList(AsmParser &parser, SizesAttr &attribute) {
  Sizes sizes;
  if (parser.parseLSquare() ||
      (parser.parseOptionalRSquare() && (parseSizes(parser, sizes) || parser.parseRSquare())))
    return mlir::failure();
  attribute = SizesAttr::get(parser.getContext(), sizes);
  return mlir::success();
}

void printSizeList(mlir::AsmPrinter &printer, Operation *, SizesAttr attribute) {
  printer << '[';
  printSizes(printer, attribute.getSizes());
  printer << ']';
}

mlir::ParseResult parseOneSize(AsmParser &parser, SizesAttr &attribute) {
  Size size;
  if (parseOrReport(parser, size))
    return mlir::failure();
  attribute = SizesAttr::get(parser.getContext(), size);
  return mlir::success();
}

void printOneSize(mlir::AsmPrinter &printer, Operation *, SizesAttr attribute) {
  printSizes(printer, attribute.getSizes());
}

mlir::Attribute SizesAttr::parse(AsmParser &parser, mlir::Type) {
  Sizes sizes;
  if (parser.parseLess() || parseSizes(parser, sizes) || parser.parseGreater())
    return {};
  return get(parser.getContext(), sizes);
}

void SizesAttr::print(mlir::AsmPrinter &printer) const {
  printer << '<';
  printSizes(printer, getSizes());
  printer << '>';
}

} // namespace benday
