// ONNX's Loop: a scan wherever its trips are alike, and otherwise one trip after another.

#include "Operators.h"

#include "benday/Dialect/Folding.h"
#include "benday/Support/Limits.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace benday::importing {

constexpr int64_t kDigitBase = 64;
constexpr int kDigitCount = 4;
constexpr int64_t kMostTrips = kDigitBase * kDigitBase * kDigitBase * kDigitBase;

/// The states that are tensors. The others are lists, to which each trip adds one element.
static Tensors startOf(Node &n) {
  return tensorsIn(llvm::filter_to_vector<2>(n.items(2), areTensors));
}

/// Gives the condition, the next states, the outputs, and then what is added to each list.
static Tensors importLoopBody(Node &n, Tensor iteration, ArrayRef<Tensor> states) {
  // In an iteration that runs, the condition is true.
  Items arguments{iteration, full(n.builder(), DType::Bool, {}, 1)}, start = n.items(2);
  for (const Item &state : start)
    arguments.push_back(areTensors(state) ? Item(states.consume_front())
                                          : Sequence{.earlier = &state});
  Items results = n.importItems("body", arguments);
  if (results.size() <= start.size())
    refuse("its body should give a condition and ", start.size(), " states");
  Tensors tensors, added;
  for (auto [index, result] : llvm::enumerate(results)) {
    const auto *list = std::get_if<Sequence>(&result);
    const Item *state = index > 0 && index <= start.size() ? &start[index - 1] : nullptr;
    if (areTensors(result) && (!state || areTensors(*state)))
      tensors.push_back(std::get<Tensor>(result));
    else if (state && list && list->earlier == state && list->elements.size() == 1 &&
             !list->stacked)
      added.push_back(list->elements.front());
    else
      refuseFor(Need::Unrolling, "its graph \"body\" gives a sequence or an empty optional");
  }
  tensors.append(added);
  return tensors;
}

/// Makes a trip for each of `iterations`, but skips `body` once the first state is false.
static Tensors repeatWhile(Node &n, Tensor iterations, ArrayRef<Tensor> start,
                           llvm::function_ref<Tensors(Tensor, ArrayRef<Tensor>)> body) {
  return n.scanOverGraph(start, iterations, [&](ArrayRef<Tensor> states, auto steps) {
    return ifElse(
        states[0], [&] { return body(steps[0], states); }, [&] { return Tensors(states); });
  });
}

/// One iteration on the condition and the states. Without `heedsCondition`, it stays true.
static Tensors iterate(Node &n, Tensor iteration, ArrayRef<Tensor> states, bool heedsCondition) {
  Tensors next = importLoopBody(n, iteration, states.drop_front());
  next.truncate(states.size());
  next[0] = heedsCondition ? reshape(next[0], {}) : states[0];
  if (mlir::ValueRange(valuesOf(next)).getTypes() != mlir::ValueRange(valuesOf(states)).getTypes())
    refuseFor(Need::Unrolling, "a state of the loop changes its shape");
  return next;
}

static Tensors loopWithExit(Node &n, Tensor iterations, Tensor condition) {
  Tensors start{condition};
  llvm::append_range(start, startOf(n));
  Tensors results = repeatWhile(n, iterations, start, [&](Tensor step, ArrayRef<Tensor> states) {
    return iterate(n, step, states, /*heedsCondition=*/true);
  });
  return Tensors(ArrayRef(results).drop_front());
}

/// A loop with no useful bound. It has a nested loop for each digit of the iteration's number, so
/// once it has stopped, it skips a few hundred trips and not millions. The last state counts trips.
static Tensors loopOverDigits(Node &n, Tensor number, int digits, ArrayRef<Tensor> states) {
  if (digits == 0) {
    Tensors next = iterate(n, number, states.drop_back(), n.hasInput(1));
    next.push_back(number + 1);
    if (n.hasInput(0))
      next[0] = next[0] & (next.back() < cast(reshape(n.input(0), {}), DType::Int64));
    return next;
  }
  return repeatWhile(n, iota(n.builder(), kDigitBase), states, [&](Tensor digit, auto sofar) {
    return loopOverDigits(n, number * kDigitBase + digit, digits - 1, sofar);
  });
}

/// The last states, then the number of trips.
static Tensors openLoop(Node &n) {
  if (!n.hasInput(0) && !n.hasInput(1))
    refuse("this loop needs a trip count, of at most ", kMostTrips, "; export the model with one");
  Tensors states{n.hasInput(1) ? reshape(n.input(1), {}) : full(n.builder(), DType::Bool, {}, 1)};
  if (n.hasInput(0))
    states[0] = states[0] & (reshape(n.input(0), {}) > 0);
  llvm::append_range(states, startOf(n));
  states.push_back(full(n.builder(), DType::Int64, {}, 0));
  states = loopOverDigits(n, states.back(), kDigitCount, states);
  check(~states[0], text("the loop has not ended after ", kMostTrips, " trips"));
  return Tensors(ArrayRef(states).drop_front());
}

static bool isSurelyTrue(Tensor flag) { return traceSizes(flag.value()) == Sizes{1}; }

/// Makes all of `trips`. Sets `condition`, if that is given, to the one that the body gives.
static Tensors countedLoop(Node &n, const Size &trips, Tensor *condition = nullptr) {
  Tensor iterations = iota(n.builder(), trips);
  return n.scanOverGraph(startOf(n), iterations, [&](ArrayRef<Tensor> states, auto steps) {
    Tensors next = importLoopBody(n, steps[0], states);
    if (condition)
      *condition = reshape(next[0], {});
    return Tensors(ArrayRef(next).drop_front());
  });
}

/// What `condition` in the body of `loop` is computed from, in this trip or an earlier one.
static llvm::SetVector<Value> sourcesAcrossTrips(ScanOp loop, Value condition) {
  llvm::SetVector<Value> sources;
  sources.insert(condition);
  for (size_t next = 0; next < sources.size(); ++next) {
    Value value = sources[next];
    if (value.getParentBlock() != loop.getBody())
      continue;
    if (Operation *op = value.getDefiningOp()) {
      sources.insert_range(op->getOperands());
      mlir::getUsedValuesDefinedAbove(op->getRegions(), sources);
    } else if (unsigned index = mlir::cast<mlir::BlockArgument>(value).getArgNumber();
               index < loop.getStates().size()) {
      sources.insert(loop.getStates()[index]);
      sources.insert(loop.getBody()->getTerminator()->getOperand(index));
    }
  }
  return sources;
}

/// How many trips `loop` makes until `condition` fails, if that follows from constants and
/// counters. TensorFlow exports a loop of known length in this way.
static std::optional<int64_t> tripsByCounters(Node &n, ScanOp loop, Value condition) {
  Builder &builder = n.builder();
  mlir::Block *body = loop.getBody();
  llvm::SetVector<Value> sources = sourcesAcrossTrips(loop, condition);
  if (!loop.getLength().isFixed() || llvm::any_of(sources, [&](Value value) {
        return value.getParentBlock() != body && !n.isConstant({builder, value});
      }))
    return std::nullopt;

  Tensors start{reshape(n.input(1), {}), full(builder, DType::Int64, {}, 0)};
  SmallVector<mlir::BlockArgument> counters;
  for (auto [state, argument] : llvm::zip(loop.getStates(), body->getArguments()))
    if (sources.contains(argument)) {
      counters.push_back(argument);
      start.emplace_back(builder, state);
    }
  Tensor iterations = iota(builder, loop.getLength());
  Tensors last = scan(start, iterations, false, [&](ArrayRef<Tensor> states, auto steps) {
    mlir::IRMapping mapping;
    mapping.map(counters, valuesOf(states.drop_front(2)));
    for (Value step : body->getArguments().drop_front(loop.getStates().size()))
      mapping.map(step, steps[0].value());
    for (Operation &op : *body)
      if (llvm::any_of(op.getResults(), [&](Value value) { return sources.contains(value); }))
        builder.clone(op, mapping);
    auto copyOf = [&](Value value) { return Tensor(builder, mapping.lookupOrDefault(value)); };
    Tensors next{states[0] & copyOf(condition), states[1] + cast(states[0], DType::Int64)};
    for (mlir::BlockArgument counter : counters)
      next.push_back(copyOf(body->getTerminator()->getOperand(counter.getArgNumber())));
    return next;
  });
  return n.valueFromData(last[1], {});
}

/// A loop with an output for each trip, whose count is thus needed while compiling.
static Tensors growingLoop(Node &n) {
  bool isFromData =
      n.hasInput(0) && !traceSizes(n.input(0).value()) && n.mayBecomeSymbol(n.input(0));
  Sizes given = n.hasInput(0) && !isFromData ? n.constantSizes(0) : Sizes();
  Size limit = given.size() == 1 ? larger(given[0], 0) : INT64_MAX;
  bool isCounted = limit.least() <= kMostTrips;
  if (!n.hasInput(1) && isCounted)
    return countedLoop(n, limit);

  if (n.hasInput(1) && n.isConstant(n.input(1))) {
    constexpr int64_t kMostTriedTrips = 1 << 18;
    Tensor condition;
    Tensors results = countedLoop(n, isCounted ? limit : kMostTriedTrips, &condition);
    // What the last trip says of going on does not matter.
    bool neverStops = limit == 1 || isSurelyTrue(condition);
    if (results.empty() || limit == 0 || (isCounted && isSurelyTrue(n.input(1)) && neverStops))
      return results;
    auto loop = results.front().value().getDefiningOp<ScanOp>();
    std::optional<int64_t> trips = tripsByCounters(n, loop, condition.value());
    loop.erase();
    if (trips && (isCounted || *trips < kMostTriedTrips))
      return countedLoop(n, *trips);
  }

  // The loop runs twice, and the first time only to count.
  Tensor trips = openLoop(n).back();
  if (n.usesState(trips))
    refuseFor(Need::Unrolling, "its trips cannot be repeated, because they draw random numbers");
  return countedLoop(n, n.sizeFromData(trips, isCounted ? limit : kOpen));
}

static Tensors rolledLoop(Node &n) {
  if (n.outputCount() > std::ssize(startOf(n)))
    return growingLoop(n);
  bool isCounted = n.hasInput(0) && (traceSizes(n.input(0).value()) || n.isConstant(n.input(0)));
  Sizes given = isCounted ? n.constantSizes(0) : Sizes();
  if (given.size() != 1 || given[0].least() > kMostTrips)
    return openLoop(n);

  Size trips = larger(given[0], 0);
  if (!n.hasInput(1) || isSurelyTrue(n.input(1))) {
    Tensor condition;
    Tensors results = countedLoop(n, trips, &condition);
    if (!n.hasInput(1) || isSurelyTrue(condition) || results.empty())
      return results;
    results.front().value().getDefiningOp()->erase();
  }
  return loopWithExit(n, iota(n.builder(), trips), reshape(n.input(1), {}));
}

/// Imports the body once for each trip, so that shapes and sequences may change between them.
static Items unrolledLoop(Node &n) {
  Items states = n.items(2);
  Tensor condition = n.optionalInput(1);
  // Gives the next states, and moves the rest of what the body gives to `outputs`.
  auto makeTrip = [&](Tensor number, Tensors &outputs) {
    Items arguments{number, full(n.builder(), DType::Bool, {}, 1)};
    llvm::append_range(arguments, states);
    Items next = n.importItems("body", arguments);
    if (next.size() <= states.size() || !areTensors(next.front()) ||
        !areTensors(ArrayRef(next).drop_front(1 + states.size())))
      refuse("its body should give a condition, ", states.size(), " states, and then only tensors");
    condition = condition ? std::get<Tensor>(next.front()) : condition;
    outputs = tensorsIn(ArrayRef(next).drop_front(1 + states.size()));
    return Items(ArrayRef(next).slice(1, states.size()));
  };

  int64_t limit = n.hasInput(0) ? n.constantInt(0) : INT64_MAX;
  SmallVector<Tensors> columns;
  Tensors latest;
  for (int64_t trip = 0; trip < limit; ++trip) {
    llvm::append_range(latest, tensorsIn(states));
    if (condition && !n.valueFromData(condition, latest))
      break;
    if (trip == kMostUnrolledTrips)
      refuse("its trips differ in shape, so it may make at most ", kMostUnrolledTrips,
             "; export the model with shapes that stay the same");
    states = makeTrip(full(n.builder(), DType::Int64, {}, trip), latest);
    columns.resize(latest.size());
    for (auto [column, entry] : llvm::zip(columns, latest))
      column.push_back(entry);
  }

  Tensors outputs = llvm::map_to_vector(columns, [](const Tensors &all) { return stack(all, 0); });
  // Without a trip, only a look at the body tells the types of its empty outputs.
  if (columns.empty() && n.outputCount() > std::ssize(states))
    outputs = n.scanOverGraph({}, iota(n.builder(), 0), [&](auto, auto) {
      makeTrip(full(n.builder(), DType::Int64, {}, 0), latest);
      return latest;
    });
  llvm::append_range(states, outputs);
  return states;
}

/// Puts what a rolled loop gives in the order of the node's outputs.
static Items withLists(Items states, ArrayRef<Tensor> results) {
  for (Item &state : llvm::reverse(states))
    if (auto *list = std::get_if<Sequence>(&state))
      *list = {list->stacked ? list->listAll() : list->elements, results.consume_back(),
               list->earlier};
  for (Item &state : states)
    if (areTensors(state))
      state = results.consume_front();
  llvm::append_range(states, results);
  return states;
}

static Items anyLoop(Node &n) {
  n.ignore("body");
  Items states = n.items(2);
  if (llvm::any_of(states,
                   [](const Item &state) { return std::holds_alternative<Nothing>(state); }))
    return unrolledLoop(n);
  Outcome rolled = attempt([&] { return withLists(states, rolledLoop(n)); });
  return rolled.needs(Need::Unrolling) || (!rolled && !areTensors(states)) ? unrolledLoop(n)
                                                                           : rolled.value();
}

void addLoopOperators(OperatorTable &ops) { ops.add("Loop", 1, anyLoop); }

} // namespace benday::importing
