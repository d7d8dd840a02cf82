#include "benday/Autodiff/Training.h"

#include "Exchange.h"
#include "Updates.h"

#include "benday/Dialect/Composites.h"
#include "benday/Support/Error.h"

#include "llvm/Support/GlobPattern.h"

namespace benday {

static Operation *exitOf(ImportedGraph &graph) { return graph.function.front().getTerminator(); }

static mlir::DictionaryAttr portNamed(Builder &builder, const std::string &name) {
  return builder.getDictionaryAttr(builder.getNamedAttr(kNameAttr, builder.getStringAttr(name)));
}

static void insertOutput(ImportedGraph &graph, unsigned index, const std::string &name, Tensor y) {
  exitOf(graph)->insertOperands(index, y.value());
  (void)graph.function.insertResult(index, y.value().getType(), portNamed(y.builder(), name));
}

static Tensor appendTarget(ImportedGraph &graph, Builder &builder, DType dtype, IntsRef shape) {
  unsigned index = graph.function.getNumArguments();
  if (mlir::isa_and_present<mlir::BlockArgument>(graph.tensors.lookup("target")))
    refuse("the loss adds an input \"target\", and the model has one; rename the model's");
  auto type = mlir::RankedTensorType::get(shape, typeOf(dtype, builder.getContext()));
  (void)graph.function.insertArgument(index, type, portNamed(builder, "target"), builder.getLoc());
  return {builder, graph.function.getArgument(index)};
}

static Tensor squaredErrors(ImportedGraph &graph, Tensor y) {
  Tensor error = y - appendTarget(graph, y.builder(), y.dtype(), y.shape());
  return error * error;
}

static Tensor crossEntropies(ImportedGraph &graph, Tensor logits) {
  if (logits.rank() == 0)
    refuse("\"cross-entropy\" needs classes on the last axis, but the first output is a scalar");
  if (auto last = logits.value().getDefiningOp<SoftmaxOp>())
    logits = {logits.builder(), last.getInput()};
  Tensor labels = appendTarget(graph, logits.builder(), DType::Int64, logits.shape().drop_back());
  checkLabels(labels, logits.size(-1));
  return -scoreOfLabel(logSoftmax(logits, -1), labels, -1);
}

bool isBuiltInLoss(llvm::StringRef loss) { return loss == "mse" || loss == "cross-entropy"; }

Value resolveLoss(ImportedGraph &graph, const std::string &loss) {
  Builder builder(graph.function.getLoc(), exitOf(graph));
  if (!isBuiltInLoss(loss)) {
    Tensor named(builder, graph.tensors.lookup(loss));
    if (!named.isFloat() || llvm::any_of(named.shape(), [](int64_t size) { return size != 1; }))
      refuse("the loss \"", loss, "\" is ", infoOf(named.dtype()).name, " ",
             toString(named.shape()), "; name a float with one element");
    return named.value();
  }
  Tensors outputs = tensorsOf(builder, exitOf(graph)->getOperands());
  if (outputs.empty() || !outputs.front().isFloat())
    refuse("the loss \"", loss, "\" needs a first output of floats; choose one with outputs=");
  Tensor y = outputs.front();
  Tensor losses = loss == "mse" ? squaredErrors(graph, y) : crossEntropies(graph, y);
  Tensor result = mean(losses, axisRange(0, losses.rank()));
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

static bool isFrozen(llvm::StringRef name, ArrayRef<std::string> freeze) {
  return llvm::any_of(freeze, [&](const std::string &text) {
    llvm::Expected<llvm::GlobPattern> glob = llvm::GlobPattern::create(text);
    if (!glob)
      refuse("\"", text, "\" in freeze is no glob: ", llvm::toString(glob.takeError()));
    return glob->match(name);
  });
}

Value promoteToState(WeightOp weight) {
  Value state = mlir::OpBuilder(weight).create<StateOp>(weight.getLoc(), weight.getType(),
                                                        weight.getNameAttr(), weight.getNameAttr(),
                                                        mlir::UnitAttr());
  weight.replaceAllUsesWith(state);
  return state;
}

void addBackwardPass(ImportedGraph &graph, const BackwardPass &pass) {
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

  Builder preamble(graph.function.getLoc(), seed);
  std::optional<UpdateBuilder> updates;
  Tensors weights;
  Tensor loss(builder, seed);
  if (pass.optimizer) {
    for (WeightOp weight : graph.initializers)
      if (sources.contains(weight) && !isFrozen(weight.getName(), pass.freeze))
        weights.emplace_back(builder, promoteToState(weight));
    updates.emplace(graph, preamble, *pass.optimizer, pass.accumulation);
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
    return;
  auto apply = [&](Tensors ofWeights) { updates->update(weights, std::move(ofWeights)); };
  Tensors ofWeights(ArrayRef(gradients).take_back(weights.size()));
  if (pass.ranks)
    exchangeGradients(graph.function, preamble, *pass.ranks, ofWeights, apply);
  else
    apply(ofWeights);
}

} // namespace benday
