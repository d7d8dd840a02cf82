#include "Program.h"

#include "Globals.h"

#include "benday/Dialect/Folding.h"
#include "benday/Dialect/Machine.h"
#include "benday/Dialect/Scalar.h"
#include "benday/Support/Error.h"

namespace benday::planning {

static mlir::MemRefType bytesType(mlir::Type element, const Sizes &shape) {
  constexpr int64_t kMaxTensorBytes = int64_t{1} << 36;
  int64_t bytes = elementCount(shape.usual()) * bytesOf(element);
  if (bytes > kMaxTensorBytes)
    refuse("a tensor of shape ", toString(shape.usual()),
           " needs more than the 64 GiB that one tensor may have; give smaller shapes");
  return mlir::MemRefType::get(bytes, mlir::IntegerType::get(element.getContext(), 8));
}

void Program::declare(func::FuncOp source) {
  auto builder = Builder::atBlockEnd(source.getLoc(), source->getBlock());
  Sizes symbols;
  for (const Symbol &symbol : symbolsOf(source))
    symbols.emplace_back(symbol);
  if (!symbols.empty())
    source->getParentOp()->setAttr(kSymbolsAttr, SizesAttr::get(source.getContext(), symbols));
  SmallVector<mlir::Type> arguments(symbols.size(), builder.getIndexType());
  for (mlir::Type type :
       llvm::concat<const mlir::Type>(source.getArgumentTypes(), source.getResultTypes()))
    arguments.push_back(bytesType(mlir::getElementTypeOrSelf(type), sizesIn(type)));
  source.setName("source");
  for (auto [name, types] :
       {std::pair(kPrepareFunction, mlir::TypeRange()), {kRunFunction, arguments}}) {
    auto function = builder.create<func::FuncOp>(name, builder.getFunctionType(types, {}));
    Builder::atBlockEnd(source.getLoc(), function.addEntryBlock()).create<func::ReturnOp>();
  }
}

Program::Program(mlir::ModuleOp module)
    : globals(module), description(machineOf(module)),
      prepare(globals.lookup<func::FuncOp>(kPrepareFunction)),
      run(globals.lookup<func::FuncOp>(kRunFunction)),
      prepareBuilder(module.getLoc(), module.getContext()), runBuilder(prepareBuilder),
      globalCount(llvm::range_size(module.getOps<memref::GlobalOp>())) {
  if (!run || !prepare || !run.getBody().hasOneBlock() || !prepare.getBody().hasOneBlock())
    refuse("the module has no @run and @prepare; run --benday-place first");
  prepareBuilder.setInsertionPoint(prepare.front().getTerminator());
  runBuilder.setInsertionPoint(run.front().getTerminator());
  if (auto symbols = module->getAttrOfType<SizesAttr>(kSymbolsAttr))
    for (auto [symbol, value] : llvm::zip(symbols.getSizes().symbols(), run.getArguments()))
      if (!symbol.isFromData())
        bind(symbol, value);
}

Value Program::argumentFor(const Symbol &symbol) const {
  const Sizes &symbols = run->getParentOp()->getAttrOfType<SizesAttr>(kSymbolsAttr).getSizes();
  return func::FuncOp(run).getArgument(llvm::find(symbols, Size(symbol)) - symbols.begin());
}

mlir::Block &Program::blockOfLongCalls() {
  for (auto branch : run.getOps<scf::IfOp>())
    if (branch->hasAttr(kVersionsAttr))
      return *branch.elseBlock();
  return run.front();
}

Kernel Program::read(NestOp nest) {
  if (std::optional<SizesAttr> symbols = nest.getSymbols())
    for (auto [symbol, value] : llvm::zip(symbols->getSizes(), nest.getValues()))
      bind(*symbol.asSymbol(), value);
  return Kernel::read(nest, globals, description);
}

void Program::store(const Kernel &kernel) {
  kernel.store();
  NestOp nest = kernel.op;
  Sizes symbols;
  SmallVector<Value> values;
  for (const Symbol &symbol : nest.listSizes().symbols())
    values.push_back(sizeValue(symbols.emplace_back(symbol)));
  nest.getValuesMutable().assign(values);
  nest.setSymbolsAttr(symbols.empty() ? nullptr : SizesAttr::get(nest.getContext(), symbols));
}

void Program::forEachNest(llvm::function_ref<void(Kernel &)> change) {
  SmallVector<NestOp> nests;
  for (func::FuncOp function : {prepare, run})
    function.walk([&](NestOp nest) { nests.push_back(nest); });
  for (NestOp nest : nests) {
    setLocation(nest.getLoc());
    runBuilder.setInsertionPoint(nest);
    Kernel kernel = read(nest);
    change(kernel);
    if (kernel.op)
      store(kernel);
  }
}

void Program::setLocation(mlir::Location location) {
  prepareBuilder.setLoc(location);
  runBuilder.setLoc(location);
}

Value buildSize(Builder &builder, const Size &size,
                llvm::function_ref<Value(const Symbol &)> valueOf) {
  auto number = [&](int64_t value) -> Value {
    return builder.create<arith::ConstantIndexOp>(value);
  };
  auto build = [&](const Size::Factor &factor) {
    if (factor.kind == Size::Factor::Kind::Symbol)
      return valueOf(factor.symbol);
    Value operand = buildSize(builder, factor.operand, valueOf);
    if (factor.kind == Size::Factor::Kind::Excess)
      return builder.createOrFold<arith::MaxSIOp>(operand, number(0));
    // In the normal form, no dividend is negative.
    return builder.createOrFold<arith::DivUIOp>(operand, number(factor.divisor));
  };
  Value total = size.constant() != 0 || size.isFixed() ? number(size.constant()) : nullptr;
  for (const Size::Term &term : size.terms()) {
    Value value = term.coefficient != 1 ? number(term.coefficient) : nullptr;
    for (const Size::Factor &factor : term.factors)
      value = value ? builder.createOrFold<arith::MulIOp>(build(factor), value) : build(factor);
    total = total ? builder.createOrFold<arith::AddIOp>(value, total) : value;
  }
  return total;
}

Value Program::sizeValue(const Size &size) {
  return buildSize(runBuilder, size, [&](const Symbol &symbol) {
    if (!symbolValues.contains(symbol))
      refuse("the size ", symbol.name, " is used where it has no value");
    return symbolValues[symbol];
  });
}

bool Program::knows(const Sizes &sizes) const {
  return llvm::all_of(sizes.symbols(),
                      [&](const Symbol &symbol) { return symbolValues.contains(symbol); });
}

View Program::slotFor(const Size &size) {
  auto formula = SizesAttr::get(run.getContext(), size);
  auto [entry, isNew] = sizeSlots.try_emplace(formula);
  if (isNew) {
    entry->second =
        addState(text("Size___", size), tensorType(1, runBuilder.getI64Type()), Role::Kept);
    entry->second.buffer.global->setAttr(kSizeAttr, formula);
  }
  return entry->second;
}

View Program::dense(Buffer buffer, mlir::Type element, const Sizes &shape, IntsRef order) const {
  return View{.buffer = buffer, .element = element}.with(shape, denseStrides(shape, order));
}

View Program::callerTensor(unsigned index, mlir::Type type) {
  auto tensor = mlir::cast<mlir::ShapedType>(type);
  auto symbolCount = llvm::count(run.getArgumentTypes(), runBuilder.getIndexType());
  return dense({.memory = run.getArgument(symbolCount + index)}, tensor.getElementType(),
               sizesIn(tensor));
}

View Program::addGlobal(llvm::StringRef stem, mlir::Type element, const Sizes &shape,
                        IntsRef order) {
  Builder at(runBuilder.getLoc(), prepare);
  auto global = at.create<memref::GlobalOp>(text(stem.str(), "_", globalCount++),
                                            at.getStringAttr("private"), bytesType(element, shape),
                                            mlir::Attribute(), false, mlir::IntegerAttr());
  addSymbol(global);
  return dense({.global = global, .isConstant = true}, element, shape, order);
}

View Program::allocate(mlir::Type element, const Sizes &shape, IntsRef order, bool isConstant) {
  if (isConstant)
    return addGlobal("prepared", element, shape, order);
  auto memory = runBuilder.create<memref::AllocOp>(bytesType(element, shape));
  if (Size bytes = product(shape) * bytesOf(element); !bytes.isFixed())
    memory->setAttr(kBytesAttr, SizesAttr::get(memory.getContext(), bytes));
  return dense({.memory = memory}, element, shape, order);
}

View Program::viewOf(ConstantOp op) {
  mlir::Type element = elementTypeOf(op);
  if (mlir::TypedAttr splat = splatOf(op))
    return View{.source = View::Source::Splat, .splat = splat, .element = element}.broadcastTo(
        shapeOf(op));
  return addConstant(mlir::cast<mlir::DenseElementsAttr>(op.getValue()));
}

View Program::addConstant(mlir::DenseElementsAttr value) {
  View view = addGlobal("constant", value.getElementType(), value.getType().getShape());
  Array bytes = arrayOf(value);
  bytes.dtype = DType::Int8;
  bytes.shape = {std::ssize(bytes.bytes)};
  view.buffer.global.setInitialValueAttr(attributeOf(bytes, value.getContext()));
  return view;
}

View Program::weight(llvm::StringRef name, mlir::RankedTensorType type) {
  auto [entry, isNew] = weights.try_emplace(name);
  if (isNew) {
    entry->second = addGlobal("weight", type.getElementType(), type.getShape());
    entry->second.buffer.global->setAttr(kWeightAttr, runBuilder.getStringAttr(name));
  }
  return entry->second;
}

View Program::addState(llvm::StringRef name, mlir::RankedTensorType type, Role role) {
  View view = addGlobal("state", type.getElementType(), type.getShape());
  view.buffer.isConstant = false;
  view.buffer.global->setAttr(kStateAttr, runBuilder.getStringAttr(name));
  view.buffer.global->setAttr(kTypeAttr, mlir::TypeAttr::get(type));
  view.buffer.global->setAttr(kRoleAttr, runBuilder.getStringAttr(stringifyRole(role)));
  return view;
}

View Program::viewOf(StateOp op) {
  if (auto known = states.find(op.getName()); known != states.end())
    return known->second;
  View view = states[op.getName()] = addState(op.getName(), op.getType(), op.getRole());
  if (op.getGrows())
    view.buffer.global->setAttr(kGrowsAttr, op.getGrowsAttr());
  std::optional<View> initial;
  if (op.getInitial())
    initial = weight(*op.getInitial(), op.getType());
  else if (op.getFiller())
    initial =
        addConstant(mlir::DenseElementsAttr::get(op.getType(), mlir::Attribute(*op.getFiller())));
  if (initial)
    view.buffer.global->setAttr(kInitialAttr, mlir::FlatSymbolRefAttr::get(initial->buffer.global));
  return view;
}

View Program::shifted(View view, Value index, const Size &stride) {
  if (stride == 0)
    return view;
  Value distance = runBuilder.createOrFold<arith::MulIOp>(index, sizeValue(stride));
  if (auto product = distance.getDefiningOp<arith::MulIOp>();
      product && !stride.isFixed() && product.getLhs() == index)
    product->setAttr(kSizeAttr, SizesAttr::get(run.getContext(), stride));
  view.shift = view.shift ? runBuilder.createOrFold<arith::AddIOp>(view.shift, distance) : distance;
  return view;
}

View Program::row(const View &view, Value index) {
  return shifted(view, index, view.strides.front())
      .with(view.shape.drop_front(), view.strides.drop_front());
}

Value Program::memrefOf(const View &view, const Size &first, int64_t count) {
  Builder &at = runBuilder;
  Value memory = view.buffer.memory;
  if (memref::GlobalOp global = view.buffer.global)
    memory = at.create<memref::GetGlobalOp>(global.getType(), global.getSymName());
  int64_t bytes = bytesOf(view.element);
  Value start = sizeValue(first * bytes);
  if (view.shift) {
    Value moved =
        at.createOrFold<arith::MulIOp>(view.shift, at.create<arith::ConstantIndexOp>(bytes));
    start = at.createOrFold<arith::AddIOp>(moved, start);
  }
  return at.create<memref::ViewOp>(mlir::MemRefType::get(count, storageTypeOf(view.element)),
                                   memory, start, mlir::ValueRange());
}

void Program::loop(Value count, llvm::function_ref<void(Value)> body) {
  auto op = runBuilder.create<scf::ForOp>(sizeValue(0), count, sizeValue(1));
  mlir::OpBuilder::InsertionGuard guard(runBuilder);
  runBuilder.setInsertionPointToStart(op.getBody());
  body(op.getInductionVar());
}

void Program::defineInLoop(const Size &symbol, Value value, const Size &limit) {
  bind(*symbol.asSymbol(), value);
  runBuilder.getBlock()->getParentOp()->setAttr(kDefinesAttr,
                                                SizesAttr::get(run.getContext(), {symbol, limit}));
}

void Program::independentLoop(const Size &count, int64_t threads,
                              llvm::function_ref<void(Value)> body) {
  if (threads == 1 || !count.isFixed() || count.fixed() % threads != 0)
    return loop(sizeValue(count), body);
  auto op = runBuilder.create<scf::ParallelOp>(sizeValue(0), sizeValue(threads), sizeValue(1));
  mlir::OpBuilder::InsertionGuard guard(runBuilder);
  runBuilder.setInsertionPointToStart(op.getBody());
  Value share = sizeValue(count.fixed() / threads);
  Value first = runBuilder.create<arith::MulIOp>(op.getInductionVars().front(), share);
  loop(share, [&](Value turn) { body(runBuilder.create<arith::AddIOp>(first, turn)); });
}

bool Program::isWithinThread() const {
  return runBuilder.getBlock()->getParentOp()->getParentOfType<scf::ParallelOp>() != nullptr;
}

Value Program::loadIndex(const View &vector, Value at) {
  Value element = memrefOf(row(vector, at), vector.offset, 1);
  return runBuilder.create<arith::IndexCastOp>(
      runBuilder.getIndexType(), runBuilder.create<memref::LoadOp>(element, sizeValue(0)));
}

void Program::storeIndex(Value index, const View &vector, Value at) {
  runBuilder.create<memref::StoreOp>(runBuilder.create<arith::IndexCastOp>(vector.element, index),
                                     memrefOf(row(vector, at), vector.offset, 1), sizeValue(0));
}

} // namespace benday::planning
