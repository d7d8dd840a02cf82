// Makes the graph for one chunk out of the graph for a long clip, by giving each tensor its `Span`.

#include "../Carry.h"
#include "CarriedStates.h"
#include "Histories.h"
#include "Positions.h"
#include "Spans.h"

namespace benday {

using namespace edges;

#define GEN_PASS_DEF_CUTINTOCHUNKSPASS
#include "benday/Edges/Passes.h.inc"

using mlir::func::FuncOp;

namespace {

class Cutter {
public:
  Cutter(FuncOp function, const StreamedGraph &graph, const TimeAxes &time, const Spans &spans,
         int64_t pastBound)
      : function(function), graph(graph), time(time), spans(spans), pastBound(pastBound),
        hopsInClip(spans.hopCount()), builder(function.getLoc(), function.getContext()),
        states(function) {}

  void run() {
    SmallVector<Operation *> ops;
    function.front().walk<mlir::WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    // These go by the types of the clip.
    for (Operation *op : ops)
      for (unsigned index : llvm::seq(op->getNumOperands()))
        if (std::optional<Place> place =
                spans.wantedBy(op, index) ? placeOf(op, index) : std::nullopt)
          places[{op, index}] = *place;
    cutInputs();
    for (Operation *op : ops) {
      builder.setLoc(op->getLoc());
      builder.setInsertionPoint(op);
      cut(op);
    }
    eraseDeadOps(function.front());
    function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                             function.front().getTerminator()->getOperandTypes()));
    carryResults(function, caches, caches, {});
    if (spans.delay() > 0)
      function->setAttr(kDelayAttr, builder.getI64IntegerAttr(spans.delay()));
  }

private:
  Size stepsOf(const Span &span) const { return hops * (span.chunk / hopsInClip); }
  Size lengthOf(const Span &span) const { return stepsOf(span) + span.before; }

  /// A hop is the least time that is a whole number of steps in every tensor.
  void cutInputs() {
    builder.setInsertionPointToStart(&function.front());
    for (auto [input, axes] : llvm::zip(function.getArguments(), graph.inputs)) {
      std::optional<Span> span = spans.of(input);
      if (!span)
        continue;
      Place place = *time.placeOf(input);
      const InputAxis &axis = axes[place.axis];
      int64_t hop = span->chunk / hopsInClip;
      if (inputs.empty())
        hops = floorDiv(axis.size, hop);
      std::string purpose =
          text("for ", axis.describe(), ", since the network moves by ", hop, " steps at a time");
      if (Size rest = axis.size - hops * hop; rest.isFixed() && rest != 0)
        refuse("there should be ", hops * hop, " steps ", purpose);
      input.setType(place.resized(input, axis.size));
      requireAtMost(builder, axis.size, hops * hop, purpose, /*isHard=*/true);
      inputs[input] = place.narrow({builder, input}, 0, hops * hop).value();
    }
  }

  /// The step of the whole run that the first element of `span` is.
  Tensor startOf(const Span &span) {
    if (!hopsSoFar) {
      mlir::OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToStart(&function.front());
      hopsSoFar = states.add("position", {}, full(builder, DType::Int64, {}, 0)).first;
      states.store(hopsSoFar, hopsSoFar + sizeScalar(builder, hops));
    }
    return hopsSoFar * (span.chunk / hopsInClip) - span.lag;
  }

  Stretch stretchOf(const Place &place, const Span &span) {
    return {place, [this, span] { return startOf(span); }, lengthOf(span)};
  }

  /// With `filler` at the steps before the first.
  Tensor masked(Tensor x, const Place &place, const Span &span, const Operand &filler) {
    return span.lag == 0 ? x : place.apply(x, [&](Tensor y, int64_t axis) {
      return select(positionsOf(builder, stretchOf(place, span), axis, y.rank()) < 0, filler, y);
    });
  }

  /// With the `count` steps that came before it.
  Tensor extended(Tensor x, int64_t axis, int64_t count, int64_t margin, const char *role) {
    // The steps before a history are best a part of it.
    auto earlier = x.value().getDefiningOp<PadOp>();
    Sizes none(x.rank(), 0);
    if (earlier && earlier->hasOneUse() && earlier->hasAttr(kHistoryAttr) &&
        earlier.getLow()[axis] == margin) {
      earlier.setLow(setAxes(earlier.getLow(), axis, margin + count));
      earlier.getResult().setType(Place{axis}.resized(earlier, x.size(axis) + count));
      planHistory(earlier, axis, margin + count);
      return x;
    }
    auto padded =
        builder.create<PadOp>(Place{axis}.resized(x.value(), x.size(axis) + count), x.value(),
                              full(builder, x.dtype(), {}, 0).value(), setAxes(none, axis, count),
                              none, IntsRef(Ints(x.rank(), 0)));
    planHistory(padded, axis, count, role, margin);
    return {builder, padded};
  }

  /// An operand that is the same at every step has no place of its own, so its op must tell.
  std::optional<Place> placeOf(Operation *op, unsigned index) const {
    if (std::optional<Place> own = time.placeOf(op->getOperand(index)))
      return own;
    if (auto loop = mlir::dyn_cast<ScanOp>(mlir::isa<YieldOp>(op) ? op->getParentOp() : op)) {
      bool isState = index < loop.getStates().size();
      if (time.runsAlong(loop))
        return isState ? std::nullopt : std::optional(Place());
      std::optional<Place> place = time.placeOf(
          loop == op ? Value(loop.getBody()->getArgument(index)) : loop.getResult(index));
      if (place && !isState)
        place->axis += loop == op ? 1 : -1;
      return place;
    }
    std::optional<Place> result =
        op->getNumResults() == 1 ? time.placeOf(op->getResult(0)) : std::nullopt;
    if (!result)
      return std::nullopt;
    SmallVector<Ints> labels = labelAxes(op);
    std::optional<int64_t> axis = axisWithLabel(labels[index], labels.back()[result->axis]);
    return axis ? std::optional(Place{*axis, result->outer}) : std::nullopt;
  }

  Tensor operandOf(Operation *op, unsigned index) {
    Value value = op->getOperand(index);
    Place place = places.at({op, index});
    Span wanted = *spans.wantedBy(op, index);
    std::optional<Span> own = spans.of(value);
    if (!own)
      return atPositions(builder, value, stretchOf(place, wanted));
    Tensor x(builder, inputs.lookup_or(value, value));
    int64_t later = wanted.lag - own->lag;
    if (later > 0)
      x = place.apply(x, [&](Tensor y, int64_t axis) {
        return extended(y, axis, later, own->before,
                        mlir::isa<ConvOp, PoolOp, WindowOp>(op) ? "history" : "delay");
      });
    return place.narrow(x, std::max<int64_t>(-later, 0), lengthOf(wanted));
  }

  void resize(Value value) {
    if (std::optional<Span> span = spans.of(value))
      value.setType(time.placeOf(value)->resized(value, lengthOf(*span)));
  }

  void cut(Operation *op) {
    if (const Attention *attention = time.attentionAt(op))
      return op == attention->mix ? cutAttention(*attention) : void();
    for (unsigned index : llvm::seq(op->getNumOperands())) {
      if (!places.contains({op, index}))
        continue;
      if (mlir::isa<mlir::func::ReturnOp>(op) && op->getOperand(index).getDefiningOp())
        builder.setLoc(op->getOperand(index).getLoc());
      Tensor x = operandOf(op, index);
      if (mlir::isa<mlir::func::ReturnOp>(op))
        x = masked(x, places.at({op, index}), *spans.wantedBy(op, index), 0);
      op->setOperand(index, x.value());
    }
    if (places.contains({op, 0}) && mlir::isa<ConvOp, PadOp, SliceOp>(op))
      cutEnds(op, places.at({op, 0}), *spans.wantedBy(op, 0));
    llvm::for_each(op->getResults(), [&](Value result) { resize(result); });
    if (auto loop = mlir::dyn_cast<ScanOp>(op)) {
      llvm::for_each(loop.getBody()->getArguments(), [&](Value argument) { resize(argument); });
      if (time.runsAlong(loop))
        cutLoop(loop, *spans.wantedBy(loop, loop.getStates().size()));
    }
  }

  /// Padding in front becomes a history, and padding at the end goes.
  void cutEnds(Operation *op, const Place &place, const Span &span) {
    int64_t front = spans.frontOf(op), axis = place.axis;
    if (auto slice = mlir::dyn_cast<SliceOp>(op)) {
      bool takesLast = time.isLastStep(slice);
      if (takesLast)
        requireAtLeast(builder, lengthOf(span), 1, "to have a last step");
      return slice.setStarts(setAxes(
          slice.getStarts(), axis, takesLast ? lengthOf(span) - 1 : std::max<int64_t>(-front, 0)));
    }
    if (axis < 2 && mlir::isa<ConvOp>(op))
      return;
    int64_t low = Sliding::of(op, axis).low > 0 ? front : 0;
    auto padding = mlir::dyn_cast<PadOp>(op);
    if (padding) {
      padding.setLow(setAxes(padding.getLow(), axis, low));
      padding.setHigh(setAxes(padding.getHigh(), axis, 0));
    } else {
      auto conv = mlir::cast<ConvOp>(op);
      conv.setLow(setAxes(conv.getLow(), axis - 2, low));
      conv.setHigh(setAxes(conv.getHigh(), axis - 2, 0));
    }
    if (low == 0)
      return;
    planHistory(op, axis, low);
    Operand filler = padding ? Operand(Tensor(builder, padding.getValue())) : 0;
    op->setOperand(0, masked({builder, op->getOperand(0)}, place, span, filler).value());
  }

  void cutLoop(ScanOp loop, const Span &span) {
    size_t count = loop.getStates().size();
    for (size_t index : llvm::seq(loop->hasAttr(kRecurrentAttr) ? 0 : count)) {
      Tensor initial(builder, loop->getOperand(index));
      auto [state, value] =
          states.add(nodeNameOf(loop.getLoc()) + "/state", initial.shape(), initial);
      loop->setOperand(index, value.value());
      states.store(state, {builder, loop.getResult(index)});
    }
    if (span.lag == 0)
      return;
    // The states wait for the first step.
    Tensor isEarly = positionsOf(builder, stretchOf({}, span), 0, 1) < 0;
    loop.getSequencesMutable().append(isEarly.value());
    mlir::Block *body = loop.getBody();
    Tensor waits(builder, body->addArgument(loop.getStepType(isEarly.value()), loop.getLoc()));
    builder.setInsertionPoint(body->getTerminator());
    for (mlir::OpOperand &next : body->getTerminator()->getOpOperands().take_front(count))
      next.set(select(waits, Tensor(builder, body->getArgument(next.getOperandNumber())),
                      Tensor(builder, next.get()))
                   .value());
  }

  /// `x` after all of its steps so far, by way of an input and a result that are then carried.
  Tensor grown(Tensor x, int64_t axis, const Size &past, const std::string &name) {
    auto named =
        builder.getDictionaryAttr(builder.getNamedAttr(kNameAttr, builder.getStringAttr(name)));
    unsigned index = function.getNumArguments();
    (void)function.insertArgument(index, Place{axis}.resized(x.value(), past), named,
                                  builder.getLoc());
    Tensor all = concat({Tensor(builder, function.getArgument(index)), x}, axis);
    (void)function.insertResult(function.getNumResults(), all.value().getType(), named);
    Operation *exit = function.front().getTerminator();
    exit->insertOperands(exit->getNumOperands(), all.value());
    caches.push_back(name);
    return all;
  }

  /// The queries are the chunk's own, and the keys and values go back as far as the mask lets them.
  void cutAttention(const Attention &attention) {
    constexpr int64_t kUsualPast = 256;
    builder.setLoc(attention.softmax->getLoc());
    Span span = *spans.wantedBy(attention.mix, 1);
    int64_t window = attention.softmax->getAttrOfType<mlir::IntegerAttr>(kCausalAttr).getInt();
    // Caches of one rate have one length.
    size_t rate = llvm::find(cachedRates, span.chunk) - cachedRates.begin();
    if (window < 0 && rate == cachedRates.size())
      cachedRates.push_back(span.chunk);
    Size past =
        window >= 0
            ? window
            : Size(Symbol{rate == 0 ? kPastSteps : text(kPastSteps, "#", rate + 1), pastBound,
                          Symbol::Source::Data, pastBound > kUsualPast ? kUsualPast : 0});
    auto remembered = [&](Operation *op, const char *role) {
      Place place = places.at({op, 1});
      Tensor x = masked(operandOf(op, 1), place, span, 0);
      if (window < 0)
        return grown(x, place.axis, past, text(nodeNameOf(builder.getLoc()), "/", role));
      return window == 0 ? x : extended(x, place.axis, window, 0, role);
    };
    Tensor scores = matMul(operandOf(attention.scores, 0), remembered(attention.scores, "keys"));
    Tensor values = remembered(attention.mix, "values");

    Stretch keys{
        {}, [&] { return startOf(span) - sizeScalar(builder, past); }, past + stepsOf(span)};
    auto square = [&](Value value) {
      Stretch columns = keys;
      columns.place.axis = rankOf(value) - 1;
      return std::array{stretchOf({rankOf(value) - 2}, span), columns};
    };
    std::function<Tensor(Value, ArrayRef<Stretch>)> substitute = [&](Value value, auto) {
      if (value.getDefiningOp() != attention.softmax)
        return value.getDefiningOp() == attention.scores ? scores : Tensor();
      Tensor x = atPositions(builder, attention.softmax->getOperand(0), square(value), substitute);
      if (window > 0 || span.lag > 0)
        x = select(positionsOf(builder, keys, -1, x.rank()) < 0,
                   identity(builder, x.dtype(), Combiner::Max), x);
      return softmax(x, x.rank() - 1);
    };
    Value shares = attention.mix->getOperand(0);
    attention.mix->setOperands(
        {atPositions(builder, shares, square(shares), substitute).value(), values.value()});
    resize(attention.mix->getResult(0));
  }

  FuncOp function;
  const StreamedGraph &graph;
  const TimeAxes &time;
  const Spans &spans;
  int64_t pastBound, hopsInClip;
  Builder builder;
  CarriedStates states;
  /// Of a call, and of all calls before it.
  Size hops;
  Tensor hopsSoFar;
  /// The whole hops of each input.
  llvm::DenseMap<Value, Value> inputs;
  llvm::DenseMap<std::pair<Operation *, unsigned>, Place> places;
  std::vector<std::string> caches;
  Ints cachedRates;
};

struct CutIntoChunksPass : impl::CutIntoChunksPassBase<CutIntoChunksPass> {
  using Base::Base;

  void transform() override {
    FuncOp function = getOperation();
    StreamedGraph graph(function, /*mayMix=*/false);
    SmallVector<TimeAxes::Start> starts;
    for (mlir::BlockArgument input : function.getArguments())
      if (auto axis = mlir::dyn_cast_or_null<mlir::IntegerAttr>(
              function.removeArgAttr(input.getArgNumber(), kTimeAttr))) {
        if (axis.getInt() < 0 || axis.getInt() >= rankOf(input) ||
            shapeOf(input)[axis.getInt()] == 0)
          refuse(kTimeAttr.str(), " should be an axis that has steps");
        starts.push_back({input, axis.getInt(), function});
      }
    if (starts.empty())
      return;
    TimeAxes time(graph, starts, /*mayMix=*/false);
    Spans spans(graph, time, llvm::filter_to_vector(graph.loops, [&](ScanOp loop) {
                  return time.runsAlong(loop);
                }));
    Cutter(function, graph, time, spans, past > 0 ? past : Symbol::kNoBound).run();
  }
};

} // namespace
} // namespace benday
