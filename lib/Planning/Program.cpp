#include "Program.h"

#include "Globals.h"

#include "benday/Dialect/Folding.h"
#include "benday/Dialect/Scalar.h"
#include "benday/Planning/Plan.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace benday::planning {

namespace arith = mlir::arith;
namespace func = mlir::func;
namespace memref = mlir::memref;

/// Gives `function` a body that only returns, and points `builder` into it.
static void beginBody(func::FuncOp function, Builder &builder) {
  builder.setInsertionPointToEnd(function.addEntryBlock());
  builder.setInsertionPoint(builder.create<func::ReturnOp>());
}

Program::Program(mlir::ModuleOp module, func::FuncOp source, bool marksCalls)
    : module(module), prepareBuilder(source.getLoc(), source.getContext()),
      runBuilder(prepareBuilder) {
  SmallVector<mlir::Type> arguments{runBuilder.getIndexType()};
  for (mlir::Type type :
       llvm::concat<const mlir::Type>(source.getArgumentTypes(), source.getResultTypes())) {
    auto tensor = mlir::cast<mlir::ShapedType>(type);
    arguments.push_back(bytesType(tensor.getElementType(), sizesIn(tensor)));
  }
  auto at = Builder::atBlockEnd(source.getLoc(), module.getBody());
  prepare = at.create<func::FuncOp>(kPrepareFunction, at.getFunctionType({}, {}));
  run = at.create<func::FuncOp>(kRunFunction, at.getFunctionType(arguments, {}));
  beginBody(prepare, prepareBuilder);
  beginBody(run, runBuilder);
  std::vector<Symbol> symbols = symbolsOf(source);
  if (symbols.size() > 1)
    refuse("only one size can be left to run time");
  for (const Symbol &symbol : symbols) {
    bind(symbol, run.getArgument(0));
    extentBound = symbol.bound;
  }
  if (marksCalls)
    runningKernel = addState(kRunningKernelState, mlir::RankedTensorType::get(1, at.getI64Type()));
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
    // Whole multiples keep the dividend from being negative, so that the division need not round.
    int64_t lift =
        llvm::divideCeilSigned(std::max<int64_t>(-factor.operand.least(), 0), factor.divisor);
    operand = builder.createOrFold<arith::AddIOp>(operand, number(lift * factor.divisor));
    operand = builder.createOrFold<arith::DivUIOp>(operand, number(factor.divisor));
    return builder.createOrFold<arith::SubIOp>(operand, number(lift));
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
  return buildSize(runBuilder, size, [&](const Symbol &symbol) { return symbolValues.at(symbol); });
}

mlir::MemRefType Program::bytesType(mlir::Type element, const Sizes &shape) const {
  constexpr int64_t kMaxTensorBytes = int64_t{1} << 36;
  int64_t bytes = elementCount(shape.most()) * bytesOf(element);
  if (bytes > kMaxTensorBytes)
    refuse("a tensor of shape ", toString(shape.most()),
           " needs more than the 64 GiB that one tensor may have; give smaller shapes");
  return mlir::MemRefType::get(bytes, mlir::IntegerType::get(element.getContext(), 8));
}

View Program::dense(Buffer buffer, mlir::Type element, const Sizes &shape, IntsRef order) const {
  return View{.buffer = buffer, .element = element}.with(shape, denseStrides(shape, order));
}

View Program::callerTensor(unsigned index, mlir::Type type) {
  auto tensor = mlir::cast<mlir::ShapedType>(type);
  return dense({.memory = run.getArgument(index + 1)}, tensor.getElementType(), sizesIn(tensor));
}

View Program::addGlobal(llvm::StringRef stem, mlir::Type element, const Sizes &shape,
                        IntsRef order) {
  Builder at(runBuilder.getLoc(), prepare);
  auto global = at.create<memref::GlobalOp>(text(stem.str(), "_", globalCount++),
                                            at.getStringAttr("private"), bytesType(element, shape),
                                            mlir::Attribute(), false, mlir::IntegerAttr());
  return dense({.global = global, .isConstant = true}, element, shape, order);
}

View Program::allocate(mlir::Type element, const Sizes &shape, IntsRef order, bool isConstant) {
  if (isConstant)
    return addGlobal("prepared", element, shape, order);
  return dense({.memory = runBuilder.create<memref::AllocOp>(bytesType(element, shape))}, element,
               shape, order);
}

View Program::viewOf(ConstantOp op) {
  mlir::Type element = elementTypeOf(op);
  if (mlir::TypedAttr splat = splatOf(op))
    return View{.source = View::Source::Splat, .splat = splat, .element = element}.broadcastTo(
        shapeOf(op));
  View view = addGlobal("constant", element, shapeOf(op));
  Array bytes = arrayOf(mlir::cast<mlir::DenseElementsAttr>(op.getValue()));
  bytes.dtype = DType::Int8;
  bytes.shape = {std::ssize(bytes.bytes)};
  view.buffer.global.setInitialValueAttr(attributeOf(bytes, op.getContext()));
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

View Program::addState(llvm::StringRef name, mlir::RankedTensorType type) {
  View view = addGlobal("state", type.getElementType(), type.getShape());
  view.buffer.isConstant = false;
  view.buffer.global->setAttr(kStateAttr, runBuilder.getStringAttr(name));
  view.buffer.global->setAttr(kTypeAttr, mlir::TypeAttr::get(type));
  return view;
}

View Program::viewOf(StateOp op) {
  View view = addState(op.getName(), op.getType());
  memref::GlobalOp global = view.buffer.global;
  if (op.getCarried())
    global->setAttr(kCarriedAttr, runBuilder.getUnitAttr());
  if (std::optional<llvm::StringRef> initial = op.getInitial())
    global->setAttr(kInitialAttr,
                    mlir::FlatSymbolRefAttr::get(weight(*initial, op.getType()).buffer.global));
  return view;
}

View Program::shifted(View view, Value index, int64_t stride) {
  if (stride == 0)
    return view;
  Value distance = runBuilder.createOrFold<arith::MulIOp>(index, sizeValue(stride));
  view.shift = view.shift ? runBuilder.createOrFold<arith::AddIOp>(view.shift, distance) : distance;
  return view;
}

View Program::row(const View &view, Value index) {
  return shifted(view, index, view.strides.front())
      .with(view.shape.drop_front(), IntsRef(view.strides).drop_front());
}

Value Program::memrefOf(Builder &at, const View &view, int64_t first, int64_t count) {
  Value memory = view.buffer.memory;
  if (memref::GlobalOp global = view.buffer.global)
    memory = at.create<memref::GetGlobalOp>(global.getType(), global.getSymName());
  int64_t bytes = bytesOf(view.element);
  Value start = at.create<arith::ConstantIndexOp>(first * bytes);
  if (view.shift) {
    Value moved =
        at.createOrFold<arith::MulIOp>(view.shift, at.create<arith::ConstantIndexOp>(bytes));
    start = at.createOrFold<arith::AddIOp>(moved, start);
  }
  return at.create<memref::ViewOp>(mlir::MemRefType::get(count, storageTypeOf(view.element)),
                                   memory, start, mlir::ValueRange());
}

void Program::loop(Value count, llvm::function_ref<void(Value)> body) {
  auto op = runBuilder.create<mlir::scf::ForOp>(sizeValue(0), count, sizeValue(1));
  mlir::OpBuilder::InsertionGuard guard(runBuilder);
  runBuilder.setInsertionPointToStart(op.getBody());
  body(op.getInductionVar());
}

void Program::independentLoop(int64_t count, int64_t threads,
                              llvm::function_ref<void(Value)> body) {
  if (threads == 1 || count % threads != 0)
    return loop(sizeValue(count), body);
  auto op =
      runBuilder.create<mlir::scf::ParallelOp>(sizeValue(0), sizeValue(threads), sizeValue(1));
  mlir::OpBuilder::InsertionGuard guard(runBuilder);
  runBuilder.setInsertionPointToStart(op.getBody());
  Value share = sizeValue(count / threads);
  Value first = runBuilder.create<arith::MulIOp>(op.getInductionVars().front(), share);
  loop(share, [&](Value turn) { body(runBuilder.create<arith::AddIOp>(first, turn)); });
}

bool Program::isWithinThread() const {
  return runBuilder.getBlock()->getParentOp()->getParentOfType<mlir::scf::ParallelOp>() != nullptr;
}

Operation *Program::loopToLeave(const View &view) const {
  // Memory from outside a loop is written within it only at places that depend on the step.
  Operation *outermost = nullptr;
  for (Operation *loop = runBuilder.getBlock()->getParentOp();
       mlir::isa<mlir::scf::ForOp, mlir::scf::ParallelOp>(loop); loop = loop->getParentOp()) {
    for (Value value : {view.shift, view.buffer.memory})
      if (value && loop->isAncestor(value.getParentBlock()->getParentOp()))
        return outermost;
    outermost = loop;
  }
  return outermost;
}

Value Program::loadIndex(const View &vector, Value at) {
  Value element = memrefOf(runBuilder, row(vector, at), vector.offset, 1);
  return runBuilder.create<arith::IndexCastOp>(
      runBuilder.getIndexType(), runBuilder.create<memref::LoadOp>(element, sizeValue(0)));
}

void Program::storeIndex(Value index, const View &vector, Value at) {
  runBuilder.create<memref::StoreOp>(runBuilder.create<arith::IndexCastOp>(vector.element, index),
                                     memrefOf(runBuilder, row(vector, at), vector.offset, 1),
                                     sizeValue(0));
}

func::FuncOp Program::addKernel(func::FuncOp kernel) {
  std::string key;
  llvm::raw_string_ostream stream(key);
  kernel->print(stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope());
  auto [entry, isNew] = kernelsByText.try_emplace(key, kernel);
  if (!isNew) {
    kernel.erase();
    return entry->second;
  }
  kernel.setName(text(kernel.getName().str(), "_", kernelsByText.size() - 1));
  module.push_back(kernel);
  return kernel;
}

void Program::mark(func::CallOp call, const std::string &loops, int64_t flops) {
  if (!runningKernel)
    return;
  for (Operation *op = call; (op = op->getParentOfType<mlir::scf::ForOp>());) {
    Value count = mlir::cast<mlir::scf::ForOp>(op).getUpperBound();
    flops *=
        mlir::getConstantIntValue(count).value_or(count == run.getArgument(0) ? extentBound : 0);
  }
  if (auto threads = call->getParentOfType<mlir::scf::ParallelOp>())
    flops *= mlir::getConstantIntValue(threads.getUpperBound().front()).value_or(1);
  call->setAttr(kLoopsAttr, runBuilder.getStringAttr(loops));
  call->setAttr(kFlopsAttr, runBuilder.getI64IntegerAttr(flops));
}

void Program::numberMarkedCalls() {
  int64_t count = 0;
  mlir::OpBuilder::InsertionGuard guard(runBuilder);
  if (runningKernel)
    run.walk([&](func::CallOp call) {
      runBuilder.setInsertionPoint(call);
      storeIndex(sizeValue(count++), *runningKernel, sizeValue(0));
    });
}

} // namespace benday::planning
