// Operators that run subgraphs, and those on resource variables.

#include "../GraphWriter.h"
#include "Call.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace benday::formats::tflite {

Ints subgraphsRunBy(const Operator &op) {
  if (!llvm::is_contained({"CALL_ONCE", "IF", "STABLEHLO_COMPOSITE", "WHILE"}, op.type))
    return {};
  BuiltinOptions options(op);
  Ints indices;
  for (const char *name : {"subgraph", "then_subgraph", "else_subgraph", "cond_subgraph",
                           "body_subgraph", "cond_subgraph"})
    if (options.exists(name))
      indices.push_back(options.integer(name));
  return indices;
}

static const Subgraph &subgraphOf(Call &call, const char *option) {
  return call.translation.file.subgraph(call.options.integer(option));
}

static Tensor passedOn(Call &call, const Value &value) {
  if (value.imaginary)
    refuse("it passes on complex numbers, which is not supported; convert the model with their "
           "two parts");
  return call.translation.tensorOf(value);
}

static Tensor asCondition(Call &call, const Values &values) {
  Tensor x = values.size() == 1 ? passedOn(call, values.front()) : Tensor();
  if (!x || x.dtype != DType::Bool)
    refuseDamage("its condition is not one bool");
  return regroup(x, 0, x.rank(), {});
}

/// Loops and branches pass the variables on like any other tensors, after those.
static void appendVariables(Call &call, const std::vector<std::string> &names, Tensors &tensors) {
  for (const std::string &name : names)
    tensors.push_back(call.translation.variables.values.at(name));
}

static void takeVariables(Call &call, const std::vector<std::string> &names, Tensors &tensors) {
  auto &values = call.translation.variables.values;
  values.clear();
  for (const std::string &name : llvm::reverse(names)) {
    values[name] = tensors.back();
    tensors.pop_back();
  }
}

static std::vector<std::string> variableNames(Call &call) {
  auto names = llvm::make_first_range(call.translation.variables.values);
  return {names.begin(), names.end()};
}

/// Leaves open the sizes of `x` in which `other` may differ.
static void widenToFit(Tensor &x, const Tensor &other) {
  if (x.dtype != other.dtype || x.rank() != other.rank())
    refuse("a tensor is ", infoOf(x.dtype).name, toString(x.shape), " on one way through it and ",
           infoOf(other.dtype).name, toString(other.shape),
           " on another; convert the model with one type and rank for it");
  for (auto [size, given] : llvm::zip(x.shape, other.shape))
    size = size == given ? size : kOpen;
}

/// Refuses a `next` value that differs from `x` in its type, or in a size that both fix.
static void requireSameShape(const Tensor &x, const Tensor &next) {
  auto fits = [](const Size &a, const Size &b) { return a == b || a.isOpen() || b.isOpen(); };
  if (x.dtype != next.dtype || !std::ranges::equal(x.shape, next.shape, fits))
    refuse("a state changes from ", infoOf(x.dtype).name, toString(x.shape), " to ",
           infoOf(next.dtype).name, toString(next.shape),
           "; convert the model with one type and shape for it");
}

static Tensors branch(Call &call) {
  Variables &variables = call.translation.variables;
  Tensor condition = asCondition(call, {call.value(0)});
  Values arguments = call.values(1);
  std::vector<std::string> names = variableNames(call);
  llvm::SaveAndRestore nested(variables.isNested, true);
  auto body = [&](const char *option, Tensors &results) {
    return [&, option](const std::vector<std::string> &) {
      llvm::SaveAndRestore outside(variables.values);
      for (const Value &result : call.translation.run(subgraphOf(call, option), arguments))
        results.push_back(passedOn(call, result));
      if (results.size() != call.outputCount() || (results.empty() && names.empty()))
        refuseDamage(text("a branch gives ", results.size(), " outputs"));
      appendVariables(call, names, results);
      return namesOf(results);
    };
  };
  Tensors first, second;
  std::vector<std::string> outputs = call.graph.branch(
      condition.name(), body("then_subgraph", first), body("else_subgraph", second));
  Tensors results = namedLike(outputs, first);
  for (auto [result, other] : llvm::zip(results, second))
    widenToFit(result, other);
  takeVariables(call, names, results);
  return results;
}

namespace {

class WhileLoop {
public:
  explicit WhileLoop(Call &call)
      : call(call), test(subgraphOf(call, "cond_subgraph")),
        body(subgraphOf(call, "body_subgraph")), start(call.values()) {
    for (const Ints *list : {&test.inputs, &body.inputs, &body.outputs, &test.outputs})
      if (list->size() != (list == &test.outputs ? 1 : start.size()))
        refuseDamage("its subgraphs do not fit its inputs");
  }

  Values write();

private:
  bool changes(std::size_t place) const {
    return body.outputs[place] != body.inputs[place] && start[place].variable.empty();
  }
  bool countsByOne(std::size_t place) const;
  Tensor tripsWhile(std::int64_t condition, int depth = 0) const;
  Tensor holdsFor(const Values &values) const {
    return asCondition(call, call.translation.run(test, values));
  }
  /// The inputs, with `states` for those that change.
  Values with(const Tensors &states) const;

  Call &call;
  const Subgraph &test, &body;
  Values start;
};

} // namespace

/// The operator of two inputs that writes a tensor, if it is of that type.
static const Operator *findWriter(const Subgraph &graph, std::int64_t tensor, const char *type) {
  auto found = llvm::find_if(graph.operators,
                             [&](const Operator &op) { return op.outputs == Ints{tensor}; });
  bool matches = found != graph.operators.end() && found->type == type && !found->isCustom &&
                 found->inputs.size() == 2 && !llvm::is_contained(found->inputs, -1);
  return matches ? &*found : nullptr;
}

bool WhileLoop::countsByOne(std::size_t place) const {
  const Operator *add = findWriter(body, body.outputs[place], "ADD");
  if (!add || add->inputs[0] != body.inputs[place] || add->options.has(0))
    return false;
  const FileTensor &step = body.tensors[add->inputs[1]];
  constexpr std::int32_t kOne = 1;
  return step.dtype() == DType::Int32 && !step.quantization && !step.sparsity &&
         std::ranges::equal(step.data, std::as_bytes(std::span(&kOne, 1)));
}

/// The count of trips, if the condition only compares counters with limits that stay. So converters
/// write a recurrent layer, and a counted loop is faster and has gradients.
Tensor WhileLoop::tripsWhile(std::int64_t condition, int depth) const {
  constexpr int kMostDepth = 3;
  if (const Operator *both = findWriter(test, condition, "LOGICAL_AND");
      both && depth < kMostDepth) {
    Tensor a = tripsWhile(both->inputs[0], depth + 1), b = tripsWhile(both->inputs[1], depth + 1);
    return a && b ? map("Min", {a, b}) : Tensor();
  }
  const Operator *less = findWriter(test, condition, "LESS");
  if (!less)
    return {};
  std::size_t counter = llvm::find(test.inputs, less->inputs[0]) - test.inputs.begin();
  std::size_t place = llvm::find(test.inputs, less->inputs[1]) - test.inputs.begin();
  Value limit;
  if (place < start.size() && !changes(place))
    limit = start[place];
  else if (place == start.size() && !test.tensors[less->inputs[1]].data.empty())
    limit.constant = &test.tensors[less->inputs[1]];
  if (!limit || counter == start.size() || !countsByOne(counter))
    return {};
  Tensor trips = cast(passedOn(call, limit), DType::Int64) -
                 cast(passedOn(call, start[counter]), DType::Int64);
  return map("Max", {regroup(trips, 0, trips.rank(), {}), 0});
}

Values WhileLoop::with(const Tensors &states) const {
  Values values = start;
  for (std::size_t place = 0, next = 0; place < values.size(); ++place)
    if (changes(place))
      values[place] = states[next++];
  return values;
}

Values WhileLoop::write() {
  // A condition that assigns to variables has to run.
  bool isPure = llvm::all_of(test.operators, [](const Operator &op) {
    return op.type == "LESS" || op.type == "LOGICAL_AND";
  });
  Tensor trips = isPure ? tripsWhile(test.outputs.front()) : Tensor();
  Tensor condition = trips ? Tensor() : holdsFor(start);
  std::vector<std::string> names = variableNames(call);
  Tensors first, states;
  for (std::size_t place = 0; place < start.size(); ++place) {
    if (!changes(place))
      continue;
    states.push_back(first.emplace_back(passedOn(call, start[place])));
    // The signature tells which sizes change from trip to trip.
    const Sizes &signature = body.tensors[body.inputs[place]].signature;
    for (auto [size, declared] : llvm::zip(states.back().shape, signature))
      size = declared.isOpen() ? kOpen : size;
  }
  appendVariables(call, names, first);
  appendVariables(call, names, states);
  if (states.empty())
    return start;

  llvm::SaveAndRestore nested(call.translation.variables.isNested, true);
  std::vector<std::string> outputs =
      call.graph.loop(trips.name(), condition.name(), namesOf(first), [&](const auto &arguments) {
        Tensors now = namedLike(std::span(arguments).subspan(1), states), next;
        takeVariables(call, names, now);
        Values results = call.translation.run(body, with(now));
        std::string goesOn = trips ? arguments.front() : holdsFor(results).name();
        for (auto [place, result] : llvm::enumerate(results))
          if (changes(place))
            next.push_back(passedOn(call, result));
        appendVariables(call, names, next);
        for (auto [state, given] : llvm::zip(states, next))
          requireSameShape(state, given);
        std::vector<std::string> written = namesOf(next);
        written.insert(written.begin(), goesOn);
        return written;
      });
  Tensors last = namedLike(outputs, states);
  takeVariables(call, names, last);
  return with(last);
}

/// What it assigns is what the variables start from.
static Values callOnce(Call &call) {
  Variables &variables = call.translation.variables;
  std::map<std::string, Tensor> before = std::exchange(variables.values, {});
  llvm::SaveAndRestore initializing(call.translation.isInitializing, true);
  call.translation.run(subgraphOf(call, "subgraph"), {});
  for (const auto &[name, initial] : std::exchange(variables.values, before)) {
    if (variables.values.contains(name))
      refuse("it sets the variable \"", name, "\" after its first use; convert the model again");
    variables.carry(name, initial.dtype, initial.shape, initial);
  }
  return {};
}

static const std::string &variableOf(Call &call) {
  const std::string &name = call.value(0).variable;
  if (name.empty())
    refuseDamage("its first input is not the handle of a variable");
  return name;
}

static Tensor readVariable(Call &call) {
  const std::string &name = variableOf(call);
  if (call.translation.isInitializing && !call.translation.variables.values.contains(name))
    refuse("it reads the variable \"", name, "\" before that has a value; convert the model again");
  return call.translation.stateOf(name, call.output(), call.output().signature);
}

static Values assignVariable(Call &call) {
  const std::string &name = variableOf(call);
  Tensor value = call.input(1);
  if (call.translation.isInitializing) {
    call.translation.variables.values[name] = value;
    return {};
  }
  Tensor old = call.translation.stateOf(name, call.declared(1), value.shape);
  requireSameShape(old, value);
  value.shape = old.shape;
  call.translation.variables.values[name] = value;
  return {};
}

void addControlFlowOperators(OperatorTable &ops) {
  ops.add("IF", branch);
  ops.add("WHILE", [](Call &call) { return WhileLoop(call).write(); });
  ops.add("STABLEHLO_COMPOSITE", [](Call &call) {
    return call.translation.run(subgraphOf(call, "subgraph"), call.values());
  });
  ops.add("CALL_ONCE", callOnce);
  ops.add("VAR_HANDLE", [](Call &call) {
    Value handle;
    handle.variable = call.translation.variableNamed(call.options.string("container"),
                                                     call.options.string("shared_name"));
    return handle;
  });
  ops.add("READ_VARIABLE", readVariable);
  ops.add("ASSIGN_VARIABLE", assignVariable);
}

} // namespace benday::formats::tflite
