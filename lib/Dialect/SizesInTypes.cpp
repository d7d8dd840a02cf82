// How a tensor's type carries its sizes, and how they are written in text.

#include "benday/Dialect/Ops.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace benday {

using mlir::AsmParser;
using mlir::ShapedType;

Size plainExtent() { return Size(Symbol{"extent", INT32_MAX, /*isLocal=*/true}); }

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

std::vector<Symbol> symbolsOf(Operation *function) {
  std::vector<Symbol> symbols;
  auto add = [&](mlir::TypeRange types) {
    for (mlir::Type type : types)
      if (!mlir::cast<ShapedType>(type).hasStaticShape())
        for (const Size &size : sizesIn(type))
          size.addSymbolsTo(symbols);
  };
  add(mlir::cast<mlir::func::FuncOp>(function).getArgumentTypes());
  function->walk([&](Operation *op) {
    add(op->getResultTypes());
    if (auto number = mlir::dyn_cast<ExtentOp>(op))
      number.getSize().addSymbolsTo(symbols);
  });
  std::erase_if(symbols, [](const Symbol &symbol) { return symbol.isLocal; });
  return symbols;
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
    if (number < 0)
      refuse("a bound cannot be negative");
    size = Size(Symbol{name, number});
    return mlir::success();
  }
  Sizes operands;
  if (parseSizes(parser, operands) || parser.parseRParen())
    return mlir::failure();
  const Size &first = operands.front(), &last = operands.back();
  if (name == "local" && operands.size() == 1 && first.asSymbol())
    size = Size(Symbol{first.asSymbol()->name, first.most(), /*isLocal=*/true});
  else if (name == "floordiv" && operands.size() == 2 && last.isFixed() && last.fixed() > 0)
    size = floorDiv(first, last.fixed());
  else if ((name == "min" || name == "max") && operands.size() == 2)
    size = name == "min" ? smaller(first, last) : larger(first, last);
  else
    refuse("expected local(symbol), floordiv(size, positive integer), min(a, b) or max(a, b)");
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

mlir::ParseResult parseSizes(AsmParser &parser, Sizes &sizes) {
  return parser.parseCommaSeparatedList([&]() -> mlir::ParseResult {
    try {
      return parseFormula(parser, sizes.emplace_back());
    } catch (const Error &error) {
      return parser.emitError(parser.getCurrentLocation(), error.what());
    }
  });
}

void printSizes(mlir::AsmPrinter &printer, const Sizes &sizes) {
  auto spell = [](const Symbol &symbol) {
    std::string name;
    llvm::raw_string_ostream stream(name);
    llvm::printEscapedString(symbol.name, stream);
    if (name.empty() || !llvm::all_of(name, llvm::isAlpha))
      name = '"' + name + '"';
    return symbol.isLocal ? text("local(", name, ":", symbol.bound, ")")
                          : text(name, ":", symbol.bound);
  };
  llvm::interleaveComma(sizes, printer,
                        [&](const Size &size) { printer << formulaOf(size, spell); });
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
