#include "Globals.h"
#include "Rings.h"
#include "ScanLoops.h"

#include "benday/Dialect/Scalar.h"
#include "benday/Fusion/Passes.h"
#include "benday/Planning/Passes.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/TypeSwitch.h"

namespace benday {

using namespace planning;

#define GEN_PASS_DEF_PLACEPASS
#include "benday/Planning/Passes.h.inc"

namespace {

/// Walks the function in order, and gives each value a view.
class Lowering {
public:
  Lowering(Program &program, func::FuncOp source, Rings &rings)
      : source(source), isConstant(source), program(program), builder(program.builder()),
        rings(rings), placement(program, isConstant, rings), nests(program) {}

  void run() {
    rings.checkRoom();
    mlir::Block &body = source.front();
    for (mlir::BlockArgument input : body.getArguments())
      views[input] = program.callerTensor(input.getArgNumber(), input.getType());
    SmallVector<View> outputs;
    for (Value output : body.getTerminator()->getOperands()) {
      outputs.push_back(
          program.callerTensor(body.getNumArguments() + outputs.size(), output.getType()));
      placement.wish(output, outputs.back(), &body);
    }
    source.walk([&](Operation *op) {
      if (mlir::isa<CheckOp, RequireOp, SizeOp>(op))
        lastCheck = body.findAncestorOpInBlock(*op);
    });
    for (UpdateOp update : body.getOps<UpdateOp>()) {
      Operation *producer = update.getValue().getDefiningOp();
      while (mlir::isa_and_nonnull<ReshapeOp, TransposeOp>(producer))
        producer = producer->getOperand(0).getDefiningOp();
      updatesBy[producer].push_back(update);
    }

    lowerOps(body);
    for (auto [op, branch] : postponed)
      lowerBranches(op, branch);

    for (auto [output, place] : llvm::zip(body.getTerminator()->getOperands(), outputs))
      store(output, place);
    commitUpdates();
    rings.advance(nests);
  }

private:
  View lookup(Value value, bool inMemory = false) {
    View view = views.at(value);
    if (view.inMemory() || !inMemory)
      return view;
    View stored = program.allocate(view.element, view.shape, {}, isConstant(value));
    nests.copy(view, stored);
    return stored;
  }

  auto finder() {
    return [this](Value value, bool inMemory) { return lookup(value, inMemory); };
  }

  /// Copies `value` to `place`, unless its kernel has written it there.
  void store(Value value, const View &place) {
    Value stored = value;
    std::optional<View> wished = place;
    while (wished && mlir::isa_and_nonnull<ReshapeOp, TransposeOp>(stored.getDefiningOp())) {
      wished = wished->undo(stored.getDefiningOp());
      stored = stored.getDefiningOp()->getOperand(0);
    }
    if (!wished || !llvm::is_contained(written.lookup(stored), *wished))
      nests.copy(lookup(value), place);
  }

  void lowerOps(mlir::Block &block) {
    for (Operation &op : block.without_terminator()) {
      program.setLocation(op.getLoc());
      llvm::TypeSwitch<Operation *>(&op)
          .Case<KernelOp, ScanOp, IfOp, CheckOp, RequireOp, SizeOp>([&](auto each) { lower(each); })
          .Case([&](StateOp state) { lower(state); })
          .Case<ConstantOp, WeightOp>([&](auto each) { views[each] = program.viewOf(each); })
          .Case<IotaOp, ExtentOp, ReshapeOp, TransposeOp, BroadcastOp, SliceOp, SubsampleOp,
                WindowOp, WordsOp, ConcatOp, PadOp, ScatterOp>([&](auto each) {
            View view = viewOf(each);
            views[each] = view;
          })
          .Case([](UpdateOp) {})
          .Default([](Operation *other) {
            refuse("'", other->getName().getStringRef().str(),
                   "' cannot be lowered; run --benday-autodiff, --benday-decompose and "
                   "--benday-fuse first");
          });
    }
  }

  /// Lowers a region whose results go to `places`.
  void lowerRegion(mlir::Block &block, ArrayRef<View> places) {
    auto yielded = block.getTerminator()->getOperands();
    for (auto [value, place] : llvm::zip(yielded, places))
      placement.wish(value, place, &block);
    lowerOps(block);
    for (auto [value, place] : llvm::zip(yielded, places))
      store(value, place);
  }

  static View viewOf(IotaOp op) {
    return View{.source = View::Source::Position, .element = elementTypeOf(op)}.with(shapeOf(op),
                                                                                     1);
  }
  static View viewOf(ExtentOp op) {
    return {.source = View::Source::Extent, .number = op.getSize(), .element = elementTypeOf(op)};
  }
  View viewOf(TransposeOp op) { return lookup(op.getInput()).transposed(op.getPerm()); }
  View viewOf(BroadcastOp op) { return lookup(op.getInput()).broadcastTo(shapeOf(op)); }
  View viewOf(WindowOp op) { return lookup(op.getInput()).windowed(op); }
  View viewOf(SubsampleOp op) {
    return lookup(op.getInput()).sliced(Ints(shapeOf(op).size(), 0), op.getStrides(), shapeOf(op));
  }

  View viewOf(SliceOp op) {
    return lookup(op.getInput()).sliced(op.getFirsts(), op.getSteps(), shapeOf(op));
  }

  View viewOf(ReshapeOp op) {
    View input = lookup(op.getInput());
    if (std::optional<View> view = input.reshaped(shapeOf(op)))
      return *view;
    View result = placement.homeOf(op);
    std::optional<View> before = result.undo(op);
    if (!before) {
      before = program.allocate(input.element, input.shape, {}, isConstant(op.getResult()));
      result = before->with(shapeOf(op), denseStrides(shapeOf(op)));
    }
    nests.copy(input, *before);
    return result;
  }

  View viewOf(WordsOp op) {
    View parts = lookup(op.getInput());
    if (std::optional<View> view = parts.inWords(elementTypeOf(op)))
      return *view;
    View result = placement.homeOf(op, parts.order());
    nests.joinWords(parts, result);
    return result;
  }

  View viewOf(ConcatOp op) {
    // A ring holds the first part already.
    unsigned first = rings.joins(op) && op.getInputs().size() > 1 ? 1 : 0;
    View result = placement.homeOf(op, lookup(op.getInputs()[first]).order());
    for (unsigned index : llvm::seq<unsigned>(rings.joins(op), op.getInputs().size()))
      nests.copy(lookup(op.getInputs()[index]), Placement::partOf(op, index, result));
    return result;
  }

  View viewOf(PadOp op) {
    View result = placement.homeOf(op, lookup(op.getInput()).order());
    auto fill = [&](const View &place) {
      nests.copy(lookup(op.getValue()).broadcastTo(place.shape), place);
    };
    if (Placement::hasGaps(op)) {
      fill(result);
    } else {
      View rest = result;
      for (int64_t axis : result.order()) {
        Size low = op.getLow()[axis], size = shapeOf(op.getInput())[axis];
        fill(rest.narrowed(axis, 0, low));
        fill(rest.narrowed(axis, low + size, op.getHigh()[axis]));
        rest = rest.narrowed(axis, low, size);
      }
    }
    nests.copy(lookup(op.getInput()), Placement::insideOf(op, result));
    return result;
  }

  View viewOf(ScatterOp op) {
    View result = placement.homeOf(op);
    nests.copy(lookup(op.getData()), result);
    nests.scatter(op, result, finder());
    return result;
  }

  /// The part of its state that `update` writes.
  View placeOf(UpdateOp update) {
    View state = lookup(update.getState());
    return state.with(shapeOf(update.getValue()), state.strides);
  }

  /// What is appended lies beyond all that is read, and beyond what a failed call must leave.
  void lower(StateOp op) {
    views[op] = program.viewOf(op);
    for (Operation *user : op->getUsers())
      if (auto update = mlir::dyn_cast<UpdateOp>(user); update && update.getAppends())
        placement.wish(update.getValue(), placeOf(update), op->getBlock());
  }

  void lower(KernelOp op) {
    for (UpdateOp update : updatesBy.lookup(op))
      if (canUpdateInPlace(update, op))
        placement.wish(update.getValue(), lookup(update.getState()), op->getBlock());
    SmallVector<View> homes = nests.compute(op, isConstant(op.getOperation()), placement, finder());
    for (auto [result, home] : llvm::zip(op.getResults(), homes)) {
      views[result] = home;
      written[result] = placement.wishesFor(result);
    }
  }

  Value loadFlag(Value condition) {
    View view = lookup(condition, /*inMemory=*/true);
    Value byte = builder.create<memref::LoadOp>(program.memrefOf(view, view.offset, 1),
                                                program.sizeValue(0));
    return toComputeType(builder, byte, view.element);
  }

  void lower(CheckOp op) {
    builder.create<cf::AssertOp>(loadFlag(op.getCondition()), op.getMessage());
  }

  Value isOrdered(Value low, Value high) {
    return builder.create<arith::CmpIOp>(arith::CmpIPredicate::sle, low, high);
  }

  void lower(RequireOp op) {
    Size slack = op.getSlack();
    bool isCertain = op->getParentOp() == source && !slack.hasSymbolFrom(Symbol::Source::Data);
    auto check = builder.create<cf::AssertOp>(
        isOrdered(program.sizeValue(0), program.sizeValue(slack)), op.getMessage());
    // With its slack, a caller can tell beforehand whether the call will fail.
    if (!op.getHard())
      check->setAttr(kSlackAttr, SizesAttr::get(builder.getContext(), isCertain ? slack : Sizes()));
  }

  /// The count is stored first, so that a caller can make room for it and try again.
  void lower(SizeOp op) {
    Symbol symbol = *op.getSymbol().asSymbol();
    View place = lookup(op.getCount(), /*inMemory=*/true);
    Value zero = program.sizeValue(0), count = program.loadIndex(place.broadcastTo(1), zero);
    program.storeIndex(count, program.slotFor(Size(symbol)), zero);
    std::string node = describeNode(op.getLoc());
    std::string size = text(node, node.empty() ? "" : ": ", "the size \"", symbol.name,
                            "\", which the data decides, ");
    builder.create<cf::AssertOp>(isOrdered(zero, count), size + "is negative");
    builder
        .create<cf::AssertOp>(isOrdered(count, program.argumentFor(symbol)),
                              text(size, "is over its bound of ", symbol.bound))
        ->setAttr(kRoomAttr, op.getSymbolAttr());
    program.bind(symbol, count);
  }

  /// A branch that fills rings waits until the producers of their steps have laid them out.
  void lower(IfOp op) {
    auto isRing = [&](Value result) { return rings.holds(stateBehind(result)); };
    for (Value result : llvm::make_filter_range(op.getResults(), std::not_fn(isRing)))
      views[result] = placement.homeOf(result);
    auto branch = builder.create<scf::IfOp>(loadFlag(op.getCondition()), /*withElseRegion=*/true);
    if (llvm::any_of(op.getResults(), isRing))
      postponed.emplace_back(op, branch);
    else
      lowerBranches(op, branch);
  }

  void lowerBranches(IfOp op, scf::IfOp branch) {
    SmallVector<View> homes;
    for (Value result : op.getResults()) {
      if (Value state = stateBehind(result); rings.holds(state))
        views[state] = homes.emplace_back(rings.frontOf(state));
      else
        homes.push_back(views.at(result));
    }
    // The gradient of a branch gives its symbols their values again.
    std::vector<Symbol> inner = symbolsDefinedIn(op);
    std::map<Symbol, int> definitions;
    for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions())) {
      mlir::OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToStart(&to.front());
      lowerRegion(from.front(), homes);
      for (const Symbol &symbol : inner) {
        definitions[symbol] += program.knows(Size(symbol));
        program.unbind(symbol);
      }
    }
    for (const auto &[symbol, branches] : definitions)
      if (branches == 2)
        program.bind(symbol,
                     program.loadIndex(program.slotFor(Size(symbol)), program.sizeValue(0)));
  }

  void lower(ScanOp op) {
    ScanViews operands;
    for (Value state : op.getStates())
      operands.states.push_back(steppable(state));
    for (Value sequence : op.getSequences())
      operands.sequences.push_back(steppable(sequence));
    for (View &sequence : operands.sequences)
      if (View dense = denseIfScattered(sequence); dense != sequence)
        nests.copy(std::exchange(sequence, dense), dense);
    auto outputs = op.getResults().drop_front(op.getStates().size());
    for (Value output : outputs)
      operands.outputs.push_back(denseIfScattered(views[output] = placement.homeOf(output)));
    if (op.getLengths())
      operands.lengths = lookup(op.getLengths(), /*inMemory=*/true);
    if (op.getStarts())
      operands.starts = lookup(op.getStarts(), /*inMemory=*/true);

    auto lowerStep = [&](ArrayRef<View> arguments, ArrayRef<View> places) {
      for (auto [argument, view] : llvm::zip(op.getBody()->getArguments(), arguments))
        views[argument] = view;
      lowerRegion(*op.getBody(), places);
    };
    SmallVector<View> lastStates = lowerScan(op, operands, program, nests, lowerStep);
    for (auto [result, view] : llvm::zip(op.getResults(), lastStates))
      views[result] = view;
    for (auto [output, place] : llvm::zip(outputs, operands.outputs))
      nests.copy(place, views.at(output));
  }

  /// Scratch memory in place of a sequence of which each step would touch many lines, that fall
  /// into few sets of the cache. Transposing it once is faster.
  View denseIfScattered(const View &sequence) {
    const Machine &machine = program.machine();
    int64_t lines = 1;
    for (auto [size, stride] : llvm::drop_begin(llvm::zip(sequence.shape, sequence.strides)))
      lines *= stride == 0 ? 1 : size.usual();
    if (!sequence.inMemory() || !machine.hasCache() || sequence.strides.front() != 1 ||
        sequence.shape.front().usual() * bytesOf(sequence.element) < machine.farBytes ||
        lines < machine.manyReads)
      return sequence;
    return program.allocate(sequence.element, sequence.shape, {}, /*isConstant=*/false);
  }

  /// A view that a loop can move through, and that means the same within a ragged step.
  View steppable(Value value) {
    return lookup(value, /*inMemory=*/lookup(value).source != View::Source::Splat);
  }

  /// Whether `kernel` may overwrite the state with the new value that it computes.
  bool canUpdateInPlace(UpdateOp update, KernelOp kernel) {
    bool mayFailLater = lastCheck && kernel->isBeforeInBlock(lastCheck);
    if (!views.contains(update.getState()) || mayFailLater ||
        update.getState().getDefiningOp<StateOp>().getGrows())
      return false;
    // Where the kernel would write, once the views between it and the update are undone.
    std::optional<View> place = lookup(update.getState());
    for (Operation *view = update.getValue().getDefiningOp(); place && view != kernel;
         view = view->getOperand(0).getDefiningOp())
      place = place->undo(view);
    if (!place)
      return false;

    for (SmallVector<Value> aliases{update.getState()}; !aliases.empty();) {
      for (mlir::OpOperand &use : aliases.pop_back_val().getUses()) {
        bool namesTheState = use.getOwner() == update && use.getOperandNumber() == 0;
        if (isView(use.getOwner()) || mlir::isa<WordsOp>(use.getOwner()))
          aliases.push_back(use.getOwner()->getResult(0));
        else if (!namesTheState && !isReadInTime(use, kernel, *place))
          return false;
      }
    }
    return true;
  }

  /// Whether `use` still gets the old value if `kernel` writes to `place`. In w - rate * g each
  /// element of w is read just before it is replaced, but not in w - transpose(w).
  bool isReadInTime(mlir::OpOperand &use, KernelOp kernel, const View &place) {
    Operation *user = use.getOwner();
    Operation *reader = kernel->getBlock()->findAncestorOpInBlock(*user);
    if (reader == kernel)
      return isElementwise(user) && lookup(use.get()) == place;
    // An update reads at the end of the call, wherever it stands.
    return !mlir::isa<UpdateOp>(user) && reader->isBeforeInBlock(kernel);
  }

  /// Writes the states that were not updated in place. A new value that still lies in some state
  /// is set aside first, since that state may be overwritten before its turn.
  void commitUpdates() {
    auto updates = llvm::filter_to_vector(source.getOps<UpdateOp>(), [&](UpdateOp update) {
      return !rings.holds(update.getState());
    });
    llvm::DenseMap<Operation *, View> setAside;
    for (UpdateOp update : updates) {
      View value = lookup(update.getValue());
      if (value.buffer.global && !value.buffer.isConstant && value != placeOf(update)) {
        setAside[update] = program.allocate(value.element, value.shape, {}, /*isConstant=*/false);
        nests.copy(value, setAside[update]);
      }
    }
    for (UpdateOp update : updates) {
      if (setAside.contains(update))
        nests.copy(setAside[update], placeOf(update));
      else
        store(update.getValue(), placeOf(update));
    }
  }

  func::FuncOp source;
  Constness isConstant;
  Program &program;
  Builder &builder;
  Rings &rings;
  Placement placement;
  NestWriter nests;
  llvm::DenseMap<Value, View> views;
  /// For each result of a kernel, the wished places that it went to.
  llvm::DenseMap<Value, SmallVector<View>> written;
  llvm::DenseMap<Operation *, SmallVector<UpdateOp, 1>> updatesBy;
  SmallVector<std::pair<IfOp, scf::IfOp>> postponed;
  Operation *lastCheck = nullptr;
};

struct PlacePass : impl::PlacePassBase<PlacePass> {
  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    bool hasSingleStep = functions.size() == 2 && functions[1].getName() == kSingleStepFunction;
    if (llvm::range_size(module.getOps()) != functions.size() ||
        functions.size() != 1U + hasSingleStep) {
      module.emitError("should hold exactly one function");
      return signalPassFailure();
    }
    spellOutSizes(module);
    std::optional<Program> program;
    auto lower = [&] {
      Program::declare(functions.front());
      lowerVersions(program.emplace(module), functions.front(),
                    hasSingleStep ? functions.back() : nullptr);
    };
    auto place = [&] { return program ? program->builder().getLoc() : module.getLoc(); };
    if (llvm::any_of(functions,
                     [](func::FuncOp each) { return mlir::failed(verifyProgram(each)); }) ||
        mlir::failed(reportRefusals(lower, place)))
      return signalPassFailure();
    for (func::FuncOp function : functions)
      function.erase();
  }

  static void lowerVersions(Program &program, func::FuncOp source, func::FuncOp single) {
    Builder &builder = program.builder();
    Rings rings(source, program);
    std::vector<Symbol> symbols = symbolsOf(source);
    if (single && symbols.size() == 1 && rings.suit(single)) {
      mlir::OpBuilder::InsertionGuard guard(builder);
      Value isOne = builder.create<arith::CmpIOp>(
          arith::CmpIPredicate::eq, program.sizeValue(Size(symbols.front())), program.sizeValue(1));
      auto branch = builder.create<scf::IfOp>(isOne, /*withElseRegion=*/true);
      branch->setAttr(kVersionsAttr, builder.getUnitAttr());
      // The code for blocks lays the rings out.
      builder.setInsertionPointToStart(branch.elseBlock());
      Lowering(program, source, rings).run();
      builder.setInsertionPointToStart(branch.thenBlock());
      rings.moveTo(single);
      Lowering(program, single, rings).run();
    } else {
      Lowering(program, source, rings).run();
    }
    for (mlir::Type output : source.getResultTypes())
      for (const Size &size : sizesIn(output))
        if (!size.isFixed())
          program.storeIndex(program.sizeValue(size), program.slotFor(size), program.sizeValue(0));
  }
};

} // namespace
} // namespace benday
