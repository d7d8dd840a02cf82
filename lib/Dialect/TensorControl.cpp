// The checks, loops and branches of Tensor.h.

#include "Create.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/ScopeExit.h"

namespace benday {

using namespace dialect;

std::string describeNode(mlir::Location location) {
  auto named = location->findInstanceOf<mlir::NameLoc>();
  return named ? named.getName().str() : "";
}

std::string nodeNameOf(mlir::Location location) {
  auto named = location->findInstanceOf<mlir::NameLoc>();
  return named ? describeNode(named.getChildLoc()) : "";
}

void check(Tensor condition, const std::string &message) {
  // A constant that fails still waits for run time: it may sit in a branch that is never taken.
  std::optional<Sizes> known = traceSizes(condition.value());
  if (known && llvm::all_of(*known, [](const Size &flag) { return flag.least() > 0; }))
    return;
  Builder &builder = condition.builder();
  std::string node = describeNode(builder.getLoc());
  builder.create<CheckOp>(reduce(Combiner::Min, condition, axisRange(0, condition.rank())).value(),
                          node.empty() ? message : node + ": " + message);
}

Tensor checkedIndices(Tensor indices, const Size &size) {
  if (indices.isFloat())
    refuse("the indices are ", infoOf(indices.dtype()).name, "; add a Cast to int64");
  Tensor wide = cast(indices, DType::Int64);
  Tensor wrapped = select(wide < 0, wide + size, wide);
  check(cast(wrapped, DType::UInt64) < size,
        text("an index is out of range for an axis of size ", size));
  return wrapped;
}

/// Fills a new block of `region` with what `body` builds, and yields its results.
static Tensors fillRegion(Builder &builder, mlir::Region &region, mlir::TypeRange arguments,
                          llvm::function_ref<Tensors(ArrayRef<Tensor>)> body) {
  mlir::OpBuilder::InsertionGuard guard(builder);
  mlir::Location location = builder.getLoc();
  mlir::Block *block =
      builder.createBlock(&region, {}, arguments, SmallVector(arguments.size(), location));
  Tensors results = body(tensorsOf(builder, block->getArguments()));
  builder.setLoc(location);
  builder.create<YieldOp>(valuesOf(results));
  return results;
}

static std::string describeType(Tensor x) {
  return text(infoOf(x.dtype()).name, " ", toString(x.shape()));
}

static bool mentionsAny(const Sizes &sizes, ArrayRef<Symbol> symbols) {
  return std::ranges::find_first_of(symbols, sizes.symbols()) != symbols.end();
}

/// Whether two shapes differ only as n and m do, and not as n and n + m, of which one is larger.
static bool maySimplyAgree(const Sizes &a, const Sizes &b) {
  return a != b && std::ranges::equal(a, b, [](const Size &one, const Size &other) {
           return one == other || ((one - other).least() < 0 && (one - other).most() > 0);
         });
}

Tensors scan(ArrayRef<Tensor> states, ArrayRef<Tensor> given, bool reverse, ScanBody body,
             const Raggedness &ragged) {
  Builder &builder = given.front().builder();
  Size length = given.front().size(0);
  Tensors sequences;
  for (Tensor sequence : given) {
    sequences.push_back(conform(sequence, setAxes(sequence.shape(), 0, length)));
    if (sequences.back().size(0) != length)
      refuse("the sequences have ", length, " and ", sequence.size(0), " steps; make them equal");
  }

  // The result types follow from the body, so the op is made first and remade around it. Until
  // then the body sits in the function, where the importer can evaluate its constants.
  SmallVector<mlir::Type> types(mlir::ValueRange(valuesOf(states)).getTypes());
  auto draft = builder.create<ScanOp>(types, valuesOf(states), valuesOf(sequences),
                                      ragged.lengths.value(), ragged.starts.value(), reverse);
  auto discard = llvm::make_scope_exit([&] { draft.erase(); });
  if (ragged.lengths)
    for (auto [type, state] : llvm::zip(types, states.drop_back(ragged.sharedStates)))
      type =
          tensorType(setAxes(state.shape(), 0, draft.getLiveRows()), elementTypeOf(state.value()));
  for (Tensor sequence : sequences)
    types.push_back(draft.getStepType(sequence.value()));
  Tensors yields = fillRegion(builder, draft.getRegion(), types, [&](ArrayRef<Tensor> all) {
    Tensors results = body(all.take_front(states.size()), all.drop_front(states.size()));
    for (auto [next, state] : llvm::zip(results, all.take_front(states.size())))
      if (maySimplyAgree(next.shape(), state.shape()) &&
          !mentionsAny(next.shape(), symbolsDefinedIn(draft)))
        next = conform(next, state.shape());
    return results;
  });
  if (yields.size() < states.size())
    refuse("the loop's body gives ", yields.size(), " results for ", states.size(), " states");
  for (auto [state, type, next] : llvm::zip(states, types, yields))
    if (type != next.value().getType())
      refuseFor(Need::Unrolling, "a state of the loop changes from ", describeType(state), " to ",
                describeType(next), "; keep its type and shape fixed");
  std::vector<Symbol> inner = symbolsDefinedIn(draft);
  for (Tensor output : yields)
    if (mentionsAny(output.shape(), inner))
      refuseFor(Need::Unrolling, "an output of the loop changes its shape from step to step");
  ScanOp op = draft.rebuild(draft.getStates(), draft.getSequences());
  return tensorsOf(builder, op.getResults());
}

/// Has both branches of `op` give the sizes in which `a` and `b` differ to one new symbol.
static void joinSizes(IfOp op, unsigned result, Tensor &a, Tensor &b, SymbolMaker makeSymbol) {
  mlir::OpBuilder::InsertionGuard guard(a.builder());
  for (int64_t axis : llvm::seq(a.rank() == b.rank() ? a.rank() : 0)) {
    if (a.size(axis) == b.size(axis))
      continue;
    Symbol symbol = makeSymbol(std::max(a.size(axis).most(), b.size(axis).most()));
    for (auto [region, x] : llvm::zip(op->getRegions(), std::array{&a, &b})) {
      Operation *yield = region.front().getTerminator();
      x->builder().setInsertionPoint(yield);
      *x = narrow(*x, axis, 0, defineSize(sizeScalar(x->builder(), x->size(axis)), symbol));
      yield->setOperand(result, x->value());
    }
  }
}

Tensors ifElse(Tensor condition, llvm::function_ref<Tensors()> thenBody,
               llvm::function_ref<Tensors()> elseBody, SymbolMaker makeSymbol) {
  Builder &builder = condition.builder();
  Value flag = reshape(cast(condition, DType::Bool), {}).value();
  auto draft = builder.create<IfOp>(mlir::TypeRange(), flag);
  auto discard = llvm::make_scope_exit([&] { draft.erase(); });
  Tensors thens = fillRegion(builder, draft.getThenRegion(), {}, [&](auto) { return thenBody(); });
  Tensors elses = fillRegion(builder, draft.getElseRegion(), {}, [&](auto) { return elseBody(); });
  if (thens.size() != elses.size())
    refuse("the branches give ", thens.size(), " and ", elses.size(), " results");
  for (auto [result, a, b] : llvm::enumerate(thens, elses)) {
    if (makeSymbol)
      joinSizes(draft, result, a, b, makeSymbol);
    if (a.value().getType() != b.value().getType())
      refuse("the branches give ", describeType(a), " and ", describeType(b));
  }
  auto op = builder.create<IfOp>(mlir::ValueRange(valuesOf(thens)).getTypes(), flag);
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  return tensorsOf(builder, op.getResults());
}

} // namespace benday
