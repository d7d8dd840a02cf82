#include "benday/Autodiff/Training.h"

#include "Exchange.h"
#include "Skipping.h"
#include "Updates.h"

#include "benday/Dialect/Composites.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/StringSwitch.h"

namespace benday {

using namespace autodiff;

static Operation *exitOf(ImportedGraph &graph) { return graph.function.front().getTerminator(); }

/// For ops that belong to no node.
static mlir::Location locationNamed(ImportedGraph &graph, const char *name) {
  return mlir::NameLoc::get(mlir::StringAttr::get(graph.function.getContext(), name));
}

static mlir::DictionaryAttr portNamed(Builder &builder, const std::string &name) {
  return builder.getDictionaryAttr(builder.getNamedAttr(kNameAttr, builder.getStringAttr(name)));
}

static void insertOutput(ImportedGraph &graph, unsigned index, const std::string &name, Tensor y) {
  exitOf(graph)->insertOperands(index, y.value());
  (void)graph.function.insertResult(index, y.value().getType(), portNamed(y.builder(), name));
}

static Tensor appendTarget(ImportedGraph &graph, Builder &builder, DType dtype,
                           const Sizes &shape) {
  if (llvm::any_of(shape.symbols(), std::mem_fn(&Symbol::isFromData)))
    refuse("the data decides the shape ", toString(shape),
           " of the first output, so no target can have it; compute the loss in the model");
  unsigned index = graph.function.getNumArguments();
  if (mlir::isa_and_present<mlir::BlockArgument>(graph.tensors.lookup("target")))
    refuse("the loss adds an input \"target\", and the model has one; rename the model's");
  auto type = tensorType(shape, typeOf(dtype, builder.getContext()));
  (void)graph.function.insertArgument(index, type, portNamed(builder, "target"), builder.getLoc());
  return {builder, graph.function.getArgument(index)};
}

static Tensor meanOfAll(Tensor x) { return mean(x, axisRange(0, x.rank())); }

static Tensor meanSquaredError(ImportedGraph &graph, Tensor y) {
  Tensor error = y - appendTarget(graph, y.builder(), y.dtype(), y.shape());
  return meanOfAll(error * error);
}

/// What an `Activation` made `y` of, or null. A reshape may follow the activation.
template <typename Activation>
static Tensor inputOfActivation(Tensor y) {
  Value value = y.value();
  while (auto view = value.getDefiningOp<ReshapeOp>())
    value = view.getInput();
  auto last = value.getDefiningOp<Activation>();
  return last ? Tensor(y.builder(), last.getInput()) : Tensor();
}

static Tensor crossEntropy(ImportedGraph &graph, Tensor logits) {
  constexpr int64_t kLeftOut = -100;
  if (logits.rank() == 0)
    refuse("\"cross-entropy\" needs classes on the last axis, but the first output is a scalar");
  if (Tensor input = inputOfActivation<SoftmaxOp>(logits);
      input && input.size(-1) == logits.size(-1))
    logits = reshape(input, logits.shape());
  Tensor labels = appendTarget(graph, logits.builder(), DType::Int64, logits.shape().drop_back());
  Tensor isLeftOut = equal(labels, kLeftOut);
  checkLabels(labels, logits.size(-1), isLeftOut);
  Tensor losses = select(isLeftOut, 0, -scoreOfLabel(logSoftmax(logits, -1), labels, -1));
  Ints all = axisRange(0, losses.rank());
  return sum(losses, all) / cast(sum(cast(~isLeftOut, DType::Int32), all), losses.dtype());
}

static Tensor binaryCrossEntropy(ImportedGraph &graph, Tensor logits) {
  if (Tensor input = inputOfActivation<SigmoidOp>(logits))
    logits = reshape(input, logits.shape());
  Tensor target = appendTarget(graph, logits.builder(), logits.dtype(), logits.shape());
  return meanOfAll(max(logits, 0) - logits * target + log1p(exp(-abs(logits))));
}

using BuiltInLoss = Tensor (*)(ImportedGraph &, Tensor);

static BuiltInLoss builtInLoss(llvm::StringRef name) {
  return llvm::StringSwitch<BuiltInLoss>(name)
      .Case("mse", meanSquaredError)
      .Case("cross-entropy", crossEntropy)
      .Case("binary-cross-entropy", binaryCrossEntropy)
      .Default(nullptr);
}

bool isBuiltInLoss(llvm::StringRef loss) { return builtInLoss(loss) != nullptr; }

Value resolveLoss(ImportedGraph &graph, const std::string &loss) {
  Builder builder(locationNamed(graph, "the loss"), exitOf(graph));
  if (!isBuiltInLoss(loss)) {
    Tensor named(builder, graph.tensors.lookup(loss));
    if (!named.isFloat() || llvm::any_of(named.shape(), [](const Size &size) { return size != 1; }))
      refuse("the loss \"", loss, "\" is ", infoOf(named.dtype()).name, " ",
             toString(named.shape()), "; name a float with one element");
    return named.value();
  }
  Tensors outputs = tensorsOf(builder, exitOf(graph)->getOperands());
  if (outputs.empty() || !outputs.front().isFloat())
    refuse("the loss \"", loss, "\" needs a first output of floats; choose one with outputs=");
  Tensor result = builtInLoss(loss)(graph, outputs.front());
  insertOutput(graph, 0, "loss", result);
  return result.value();
}

llvm::DenseSet<Value> differentiableSources(Value loss) {
  llvm::DenseSet<Value> sources;
  SmallVector<Value> work{loss};
  while (!work.empty()) {
    Value value = work.pop_back_val();
    if (!mlir::isa<mlir::FloatType>(elementTypeOf(value)) || !sources.insert(value).second)
      continue;
    Operation *op = value.getDefiningOp();
    if (!op || mlir::isa<DetachOp>(op))
      continue;
    llvm::append_range(work, op->getOperands());
    for (mlir::Region &region : op->getRegions())
      llvm::append_range(work, region.front().getTerminator()->getOperands());
  }
  return sources;
}

Value promoteToState(WeightOp weight) {
  Value state = mlir::OpBuilder(weight).create<StateOp>(
      weight.getLoc(), weight.getType(), weight.getName(), Role::Kept, weight.getNameAttr());
  weight.replaceAllUsesWith(state);
  return state;
}

/// Makes the updates of the step depend on finite `results`, which are its gradients and its loss.
/// Gives the condition for those that do not wait for other ranks.
static Value skipUnlessFinite(mlir::func::FuncOp function, const BackwardPass &pass,
                              ArrayRef<Tensor> results, ArrayRef<Value> meansOfRanks) {
  Builder &builder = results.front().builder();
  Tensor isFinite = areFinite(results);
  // All ranks must decide alike, so they go by the mean, which is not finite if any share is not.
  Tensor areAllFinite = pass.ranks ? areFinite(tensorsOf(builder, meansOfRanks)) : Tensor();
  for (UpdateOp update : llvm::to_vector(function.getOps<UpdateOp>()))
    if (update.getState().getDefiningOp<StateOp>().getRole() != Role::Exchanged)
      updateOnlyIf(waitsForExchange(update) ? areAllFinite : isFinite, update);
  if (pass.reportsSkips) {
    Value skipped =
        builder.create<StateOp>(isFinite.value().getType(), "Skipped___", Role::Skipped);
    builder.create<UpdateOp>(skipped, (~isFinite).value());
  }
  return isFinite.value();
}

BackwardResult addBackwardPass(ImportedGraph &graph, const BackwardPass &pass) {
  // Made first, so that it follows a loss that is itself a weight into its state.
  Builder builder(graph.function.getLoc(), exitOf(graph));
  auto seed = builder.create<WatchOp>(pass.loss.getType(), pass.loss);
  llvm::DenseSet<Value> sources = differentiableSources(pass.loss);
  SmallVector<Value> wrt;
  for (const std::string &name : pass.wrt) {
    wrt.push_back(graph.tensors.lookup(name));
    if (!sources.contains(wrt.back()))
      refuse("\"", name, "\" has no differentiable path to the loss; leave it out of wrt");
  }

  Builder preamble(locationNamed(graph, "the optimizer"), seed);
  std::optional<UpdateBuilder> updates;
  Tensors weights;
  Tensor loss(builder, seed);
  if (pass.optimizer) {
    updates.emplace(graph, preamble, *pass.optimizer, pass.accumulation);
    llvm::StringSet<> trained(llvm::from_range, pass.weights->trained),
        held(llvm::from_range, pass.weights->held);
    for (WeightOp weight : graph.initializers) {
      if (sources.contains(weight) && trained.contains(weight.getName()))
        weights.emplace_back(builder, promoteToState(weight));
      else if (sources.contains(weight) && held.contains(weight.getName()))
        updates->reserve({builder, promoteToState(weight)});
    }
    if (updates->scalesLoss())
      loss = loss * cast(updates->lossScaling(), loss.dtype());
  }

  llvm::append_range(wrt, valuesOf(weights));
  Tensors gradients;
  if (!wrt.empty())
    gradients = tensorsOf(
        builder,
        builder.create<GradOp>(mlir::ValueRange(wrt).getTypes(), loss.value(), wrt).getGradients());
  for (auto [name, gradient] : llvm::zip(pass.wrt, gradients))
    insertOutput(graph, graph.function.getNumResults(), kGradientPrefix.str() + name, gradient);
  if (!updates)
    return {};

  Tensors results(ArrayRef(gradients).take_back(weights.size()));
  if (pass.skipsNonFinite)
    results.emplace_back(builder, seed);
  SmallVector<Value> applied;
  auto apply = [&](Tensors means) {
    applied = valuesOf(means);
    means.truncate(weights.size());
    updates->update(weights, std::move(means));
  };
  if (pass.ranks)
    exchangeGradients(graph.function, preamble, *pass.ranks, results, apply);
  else
    apply(results);
  return {weights.size(),
          pass.skipsNonFinite ? skipUnlessFinite(graph.function, pass, results, applied) : Value()};
}

} // namespace benday
