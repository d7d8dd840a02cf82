#include "Arena.h"
#include "Globals.h"
#include "Program.h"

#include "benday/Planning/Passes.h"
#include "benday/Planning/Plan.h"
#include "benday/Support/Error.h"
#include "benday/Support/Limits.h"

namespace benday {

using namespace planning;

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "benday/Planning/Passes.h.inc"

static int64_t alignedBytes(mlir::MemRefType type) {
  return static_cast<int64_t>(llvm::alignTo(type.getNumElements(), kContextAlignment));
}

/// One for each thread that it is within.
static int64_t copiesOf(memref::AllocOp buffer) {
  auto threads = buffer->getParentOfType<scf::ParallelOp>();
  return threads ? mlir::getConstantIntValue(threads.getUpperBound().front()).value_or(1) : 1;
}

/// From the first op that touches each buffer to the last. A use within a loop or a branch that
/// the buffer is not part of counts for all of it.
static SmallVector<Lifetime> findLifetimes(func::FuncOp function,
                                           ArrayRef<memref::AllocOp> buffers) {
  llvm::DenseMap<Operation *, std::pair<int64_t, int64_t>> spans;
  int64_t clock = 0;
  function.walk([&](Operation *op, const mlir::WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans[op].first = ++clock;
    spans[op].second = clock;
  });

  SmallVector<Lifetime> lifetimes;
  for (memref::AllocOp buffer : buffers) {
    Lifetime &lifetime = lifetimes.emplace_back(alignedBytes(buffer.getType()) * copiesOf(buffer));
    // Each thread goes at its own pace.
    if (auto threads = buffer->getParentOfType<scf::ParallelOp>())
      std::tie(lifetime.first, lifetime.last) = spans[threads];
    for (Operation *view : buffer->getUsers()) {
      for (Operation *user : view->getUsers()) {
        auto [first, last] = spans[buffer->getBlock()->findAncestorOpInBlock(*user)];
        lifetime.first = std::min(lifetime.first, first);
        lifetime.last = std::max(lifetime.last, last);
      }
    }
  }
  return lifetimes;
}

static Value prependMemory(func::FuncOp function, int64_t bytes) {
  auto type = mlir::MemRefType::get(bytes, mlir::IntegerType::get(function.getContext(), 8));
  (void)function.insertArgument(0, type, {}, function.getLoc());
  return function.getArgument(0);
}

/// Makes the views of `buffer` views of `memory`, from `offset` on. Within threads, each has a
/// copy, and those lie `spacing` apart.
static void relocate(Operation *buffer, Value memory, mlir::OpFoldResult offset,
                     mlir::OpFoldResult spacing = {}) {
  for (Operation *user : llvm::make_early_inc_range(buffer->getUsers())) {
    auto view = mlir::cast<memref::ViewOp>(user);
    Builder builder(view.getLoc(), view);
    auto valueOf = [&](mlir::OpFoldResult number) {
      return mlir::getValueOrCreateConstantIndexOp(builder, view.getLoc(), number);
    };
    Value start = valueOf(offset);
    if (auto threads = buffer->getParentOfType<scf::ParallelOp>(); threads && spacing)
      start = builder.create<arith::AddIOp>(
          start,
          builder.create<arith::MulIOp>(threads.getInductionVars().front(), valueOf(spacing)));
    view.getByteShiftMutable().assign(
        builder.createOrFold<arith::AddIOp>(view.getByteShift(), start));
    view.getSourceMutable().assign(memory);
  }
  buffer->erase();
}

/// The most bytes that `buffer` has in a call, as a formula of the arguments of `@run`.
static Size peakBytesOf(memref::AllocOp buffer) {
  Size bytes = Buffer{.memory = buffer}.exactBytes();
  for (Operation *loop = buffer; (loop = loop->getParentOp());)
    if (auto defines = loop->getAttrOfType<SizesAttr>(kDefinesAttr))
      bytes = peakOf(bytes).replace([&](const Symbol &symbol) {
        return Size(symbol) == defines.getSizes().front() ? defines.getSizes().back()
                                                          : Size(symbol);
      });
  return ceilDiv(peakOf(bytes), kContextAlignment) * kContextAlignment;
}

/// The value of `kPeakAttr`. Sizes count at their bounds.
static mlir::ArrayAttr describePeak(func::FuncOp run) {
  constexpr size_t kMostListed = 8;
  SmallVector<memref::AllocOp> buffers;
  run.walk([&](memref::AllocOp buffer) { buffers.push_back(buffer); });
  SmallVector<Lifetime> lifetimes = findLifetimes(run, buffers);
  for (auto [buffer, lifetime] : llvm::zip(buffers, lifetimes))
    lifetime.bytes = std::min(peakBytesOf(buffer).most(), kMostArenaBytes);
  int64_t moment = findPeak(lifetimes).moment;
  SmallVector<std::pair<int64_t, memref::AllocOp>> alive;
  for (auto [buffer, lifetime] : llvm::zip(buffers, lifetimes))
    if (lifetime.first <= moment && moment <= lifetime.last)
      alive.emplace_back(lifetime.bytes, buffer);
  std::ranges::stable_sort(alive, std::greater(), [](auto &each) { return each.first; });
  mlir::Builder builder(run);
  SmallVector<mlir::Attribute> listed;
  for (auto [bytes, buffer] : ArrayRef(alive).take_front(kMostListed))
    listed.push_back(builder.getArrayAttr(
        {builder.getStringAttr(describeNode(buffer.getLoc())), builder.getI64IntegerAttr(bytes)}));
  return builder.getArrayAttr(listed);
}

/// Gives `@run` its `Shelves` as a first argument, and puts `buffers` on them.
static void shelve(func::FuncOp run, ArrayRef<memref::AllocOp> buffers, const Sizes &symbols) {
  SmallVector<Lifetime> lifetimes = findLifetimes(run, buffers);
  Shelves shelves(assignShelves(lifetimes));
  Sizes lengths = llvm::map_to_vector(buffers, peakBytesOf);
  for (auto [buffer, length, lifetime] : llvm::zip(buffers, lengths, lifetimes)) {
    Sizes &shelf = shelves[lifetime.offset];
    Size bytes = length * copiesOf(buffer);
    if (llvm::none_of(shelf, [&](const Size &other) { return (other - bytes).least() >= 0; }))
      shelf.push_back(bytes);
  }

  auto builder = Builder::atBlockBegin(run.getLoc(), &run.front());
  auto valueOf = [&](const Size &size) {
    return buildSize(builder, size, [&](const Symbol &symbol) -> Value {
      if (!llvm::is_contained(symbols, Size(symbol)))
        refuse("the length of a buffer depends on ", symbol.name, ", which is no size of @run");
      return run.getArgument(llvm::find(symbols, Size(symbol)) - symbols.begin());
    });
  };
  SmallVector<Value> starts{valueOf(0)};
  SmallVector<mlir::Attribute> listed;
  for (const Sizes &shelf : shelves) {
    Value longest = starts.front();
    for (const Size &bytes : shelf)
      longest = builder.create<arith::MaxSIOp>(longest, valueOf(bytes));
    starts.push_back(builder.createOrFold<arith::AddIOp>(starts.back(), longest));
    listed.push_back(SizesAttr::get(run.getContext(), shelf));
  }
  run->getParentOp()->setAttr(kShelvesAttr, builder.getArrayAttr(listed));

  SmallVector<Value> spacings;
  for (auto [buffer, length] : llvm::zip(buffers, lengths))
    spacings.push_back(copiesOf(buffer) > 1 ? valueOf(length) : nullptr);
  Value memory = prependMemory(run, findPeak(lifetimes).bytes);
  for (auto [buffer, lifetime, spacing] : llvm::zip(buffers, lifetimes, spacings))
    relocate(buffer, memory, starts[lifetime.offset], spacing);
}

/// Whether `op` declares, makes or names memory in another way than the lowering does, which is as
/// a fixed count of bytes that only views read.
static bool isForeignMemory(Operation *op, const mlir::SymbolTable &symbols) {
  auto isBytes = [](mlir::MemRefType type) {
    return type.getRank() == 1 && type.hasStaticShape() && type.getElementType().isInteger(8) &&
           type.getLayout().isIdentity() && !type.getMemorySpace();
  };
  if (auto global = mlir::dyn_cast<memref::GlobalOp>(op)) {
    auto initial = op->getAttrOfType<mlir::FlatSymbolRefAttr>(kInitialAttr);
    return !isBytes(global.getType()) || op->hasAttr(kOffsetAttr) ||
           (initial && !symbols.lookup<memref::GlobalOp>(initial.getAttr()));
  }
  if (!mlir::isa<memref::AllocOp, memref::GetGlobalOp>(op))
    return false;
  auto function = op->getParentOfType<func::FuncOp>();
  if (!function || function->getParentOp() != symbols.getOp())
    return true;
  auto threads = op->getParentOfType<scf::ParallelOp>();
  bool isInPrepare = op->getParentOp() == function && function.getName() == kPrepareFunction;
  bool mayBeHere =
      function.getName() == kRunFunction || (isInPrepare && mlir::isa<memref::GetGlobalOp>(op));
  return !mayBeHere || !isBytes(mlir::cast<mlir::MemRefType>(op->getResultTypes().front())) ||
         !llvm::all_of(op->getUsers(), llvm::IsaPred<memref::ViewOp>) ||
         (threads && !mlir::getConstantIntValue(threads.getUpperBound().front()));
}

static mlir::LogicalResult verifyUnplanned(mlir::ModuleOp module,
                                           const mlir::SymbolTable &symbols) {
  auto run = symbols.lookup<func::FuncOp>(kRunFunction);
  auto prepare = symbols.lookup<func::FuncOp>(kPrepareFunction);
  if (!run || !prepare || !run.getBody().hasOneBlock() || !prepare.getBody().hasOneBlock())
    return module.emitError("has no @run and @prepare; run --benday-lower-to-linalg first");
  if (prepare.getNumArguments() > 0)
    return module.emitError("has its memory planned already");
  mlir::WalkResult result = module.walk([&](Operation *op) {
    return isForeignMemory(op, symbols)
               ? mlir::WalkResult(op->emitOpError("is not memory as --benday-lower-to-linalg "
                                                  "writes it"))
               : mlir::WalkResult::advance();
  });
  return mlir::failure(result.wasInterrupted());
}

/// Places the states that another program has laid out, and gives the first byte after all of
/// those.
static int64_t adoptSharedStates(mlir::ModuleOp module) {
  auto offsets = module->getAttrOfType<mlir::DictionaryAttr>(kSharedStatesAttr);
  auto bytes = module->getAttrOfType<mlir::IntegerAttr>(kSharedBytesAttr);
  if (!offsets || !bytes)
    return kContextHeaderBytes;
  for (auto global : module.getOps<memref::GlobalOp>()) {
    auto name = global->getAttrOfType<mlir::StringAttr>(kStateAttr);
    if (auto offset = name ? offsets.getAs<mlir::IntegerAttr>(name) : nullptr) {
      global->setAttr(kOffsetAttr, offset);
      // That program gives it its first value.
      global->removeAttr(kInitialAttr);
    }
  }
  return bytes.getInt();
}

namespace {

struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override {
    mlir::SymbolTable symbols(getOperation());
    if (mlir::failed(verifyUnplanned(getOperation(), symbols)))
      return signalPassFailure();
    auto run = symbols.lookup<func::FuncOp>(kRunFunction);
    auto prepare = symbols.lookup<func::FuncOp>(kPrepareFunction);

    // The constants that a call reads come first, in the order of reading. Only they are kept.
    llvm::SetVector<Operation *> kept;
    run.walk([&](memref::GetGlobalOp op) { kept.insert(symbols.lookup(op.getName())); });
    auto globals = getOperation().getOps<memref::GlobalOp>();
    int64_t contextBytes = adoptSharedStates(getOperation());
    for (memref::GlobalOp global : globals)
      if (auto initial = global->getAttrOfType<mlir::FlatSymbolRefAttr>(kInitialAttr))
        kept.insert(symbols.lookup(initial.getAttr()));

    int64_t prepareBytes = 0;
    auto place = [&](Operation *global) {
      int64_t &end = global->hasAttr(kStateAttr) ? contextBytes : prepareBytes;
      if (global->hasAttr(kOffsetAttr))
        return;
      global->setAttr(kOffsetAttr, mlir::Builder(global).getI64IntegerAttr(end));
      end += alignedBytes(mlir::cast<memref::GlobalOp>(global).getType());
    };
    for (bool isExchanged : {false, true})
      for (memref::GlobalOp global : globals)
        if (global->hasAttr(kStateAttr) && (roleOf(global) == Role::Exchanged) == isExchanged)
          place(global);
    llvm::for_each(kept, place);
    int64_t constantBytes = prepareBytes;
    llvm::for_each(globals, place);
    if (mlir::failed(reportRefusals([&] { run->setAttr(kPeakAttr, describePeak(run)); },
                                    [&] { return run.getLoc(); })))
      return signalPassFailure();
    SmallVector<memref::AllocOp> buffers, shelved;
    auto sizes = getOperation()->getAttrOfType<SizesAttr>(kSymbolsAttr);
    run.walk([&](memref::AllocOp buffer) {
      (sizes && buffer->hasAttr(kBytesAttr) ? shelved : buffers).push_back(buffer);
    });
    if (sizes && mlir::failed(reportRefusals([&] { shelve(run, shelved, sizes.getSizes()); },
                                             [&] { return run.getLoc(); })))
      return signalPassFailure();
    SmallVector<Lifetime> lifetimes = findLifetimes(run, buffers);
    int64_t arenaStart = contextBytes;
    contextBytes += assignOffsets(lifetimes);
    if (int64_t bytes = std::max(contextBytes, prepareBytes); bytes > kMostArenaBytes) {
      getOperation().emitError(bytes == contextBytes ? "a call" : "preparing the constants")
          << " would take " << bytes << " bytes, which is over the limit of "
          << (kMostArenaBytes >> 30) << " GiB; use smaller shapes or a lower bound";
      return signalPassFailure();
    }
    // For those who read the IR.
    mlir::Builder builder(run);
    run->setAttr("benday.arena_bytes", builder.getI64IntegerAttr(contextBytes - arenaStart));
    run->setAttr("benday.live_bytes", builder.getI64IntegerAttr(findPeak(lifetimes).bytes));

    Value constants = prependMemory(run, constantBytes);
    Value context = prependMemory(run, contextBytes);
    Value prepared = prependMemory(prepare, prepareBytes);
    for (auto [buffer, lifetime] : llvm::zip(buffers, lifetimes))
      relocate(buffer, context, builder.getIndexAttr(arenaStart + lifetime.offset),
               builder.getIndexAttr(alignedBytes(memref::AllocOp(buffer).getType())));
    getOperation().walk([&](memref::GetGlobalOp op) {
      Operation *global = symbols.lookup(op.getName());
      Value memory = op->getParentOp() == prepare ? prepared : constants;
      relocate(op, global->hasAttr(kStateAttr) ? context : memory, global->getAttr(kOffsetAttr));
    });
  }
};

} // namespace
} // namespace benday
