#include "Exchange.h"

#include "benday/Autodiff/Training.h"

namespace benday {

using namespace autodiff;

/// On a `benday.update` that waits for the exchange.
constexpr llvm::StringLiteral kAfterExchangeAttr = "benday.after_exchange";

/// Gives each rank a seed of its own, or all would drop the same units. The state stays as it is,
/// so that one rank's checkpoint serves the others.
static void reseed(UpdateOp advance, int64_t rank) {
  Value state = advance.getState();
  Builder builder(state.getLoc(), state.getDefiningOp()->getNextNode());
  auto draws = llvm::to_vector(llvm::make_pointer_range(state.getUses()));
  Tensor own = Tensor(builder, state) + cast((1 - iota(builder, 2)) * (rank << 32), DType::UInt64);
  for (mlir::OpOperand *use : draws)
    if (use->getOwner() != advance && use->getOwner() != advance.getValue().getDefiningOp())
      use->set(own.value());
}

void autodiff::exchangeGradients(mlir::func::FuncOp function, Builder &preamble, const Ranks &ranks,
                                 const Tensors &gradients,
                                 llvm::function_ref<void(Tensors)> applyGradients) {
  Builder builder(function.getLoc(), function.front().getTerminator());
  // Running statistics are averaged too, so that all ranks keep one model.
  SmallVector<UpdateOp> statistics;
  Tensors values = tensorsOf(builder, valuesOf(gradients));
  for (UpdateOp update : llvm::to_vector(function.getOps<UpdateOp>())) {
    auto state = update.getState().getDefiningOp<StateOp>();
    if (state.getRole() == Role::Random) {
      reseed(update, ranks.rank);
    } else if (state.getRole() == Role::Kept && Tensor(builder, state).isFloat()) {
      statistics.push_back(update);
      values.emplace_back(builder, update.getValue());
    }
  }

  bool isWide = llvm::any_of(values, [](Tensor x) { return x.dtype() == DType::Float64; });
  DType dtype = isWide ? DType::Float64 : DType::Float32;
  auto newState = [&](const std::string &name, const Sizes &shape) -> Value {
    return preamble.create<StateOp>(tensorType(shape, typeOf(dtype, builder.getContext())),
                                    "Exchanged___" + name, Role::Exchanged);
  };
  // The first is left to the caller.
  newState("", {});
  for (auto [index, value] : llvm::enumerate(values)) {
    Value total = newState(std::to_string(index), value.shape());
    builder.create<UpdateOp>(total, cast(value, dtype).value());
    value = cast(Tensor(builder, total) / ranks.count, value.dtype());
  }

  auto early = function.getOps<UpdateOp>();
  llvm::DenseSet<Operation *> beforeExchange(early.begin(), early.end());
  for (auto [update, mean] : llvm::zip(statistics, llvm::drop_begin(values, gradients.size()))) {
    update->moveBefore(function.front().getTerminator());
    update.getValueMutable().assign(mean.value());
    beforeExchange.erase(update);
  }
  values.resize(gradients.size());
  applyGradients(values);
  for (UpdateOp update : function.getOps<UpdateOp>())
    if (!beforeExchange.contains(update))
      update->setAttr(kAfterExchangeAttr, builder.getUnitAttr());
}

bool autodiff::waitsForExchange(UpdateOp update) { return update->hasAttr(kAfterExchangeAttr); }

mlir::OwningOpRef<mlir::ModuleOp> splitOffUpdate(mlir::ModuleOp step) {
  auto functionOf = [](mlir::ModuleOp module) {
    return *module.getOps<mlir::func::FuncOp>().begin();
  };
  mlir::OwningOpRef<mlir::ModuleOp> result = step.clone();
  for (UpdateOp update : llvm::make_early_inc_range(functionOf(step).getOps<UpdateOp>()))
    if (update->hasAttr(kAfterExchangeAttr))
      update.erase();

  mlir::func::FuncOp function = functionOf(*result);
  Operation *exit = function.front().getTerminator();
  exit->setOperands({});
  for (Operation *op = exit->getPrevNode(), *earlier = nullptr; op; op = earlier) {
    earlier = op->getPrevNode();
    if (op->use_empty() && !op->hasAttr(kAfterExchangeAttr))
      op->erase();
  }
  (void)function.eraseResults(llvm::BitVector(function.getNumResults(), true));
  (void)function.eraseArguments(llvm::BitVector(function.getNumArguments(), true));
  return result;
}

} // namespace benday
