// Sequences and optionals. Their operators only pass tensors around, and so leave no code.

#include "Operators.h"

namespace benday::importing {

/// The position in input `index`, which may count from the end and be at most `last`.
static int64_t positionIn(Node &n, int64_t index, int64_t length, int64_t last) {
  int64_t position = n.constantInt(index);
  if (position < -length || position > last)
    refuse("the position ", position, " is out of range for a sequence of ", length);
  return position < 0 ? position + length : position;
}

/// The elements of input 0 along a first axis, if they are all held in that form.
static Tensor stackedInput(Node &n) {
  Item given = n.item(0);
  const auto *sequence = std::get_if<Sequence>(&given);
  return sequence && sequence->elements.empty() && !sequence->earlier ? sequence->stacked
                                                                      : Tensor();
}

static Tensor sequenceLength(Node &n) {
  Tensor stacked = stackedInput(n);
  return sizeScalar(n.builder(), stacked ? stacked.size(0) : n.sequence(0).size());
}

static Tensor sequenceAt(Node &n) {
  if (Tensor all = stackedInput(n); all && (!all.size(0).isFixed() || !n.isConstant(n.input(1))))
    return take(all, checkedIndices(reshape(n.input(1), {}), all.size(0)), 0);
  Tensors all = n.sequence(0);
  int64_t length = std::ssize(all);
  // Among equal tensors the choice can be left to run time, so a loop around it stays a loop.
  if (length > 0 && !n.isConstant(n.input(1)) &&
      llvm::all_equal(llvm::map_to_vector(all, [](Tensor x) { return x.value().getType(); })))
    return take(stack(all, 0), checkedIndices(reshape(n.input(1), {}), length), 0);
  return all[positionIn(n, 1, length, length - 1)];
}

static Item sequenceInsert(Node &n) {
  if (Item given = n.item(0); std::holds_alternative<Sequence>(given) && !n.hasInput(2))
    if (auto &sequence = std::get<Sequence>(given); !sequence.stacked) {
      sequence.elements.push_back(n.input(1));
      return given;
    }
  Tensors all = n.sequence(0);
  int64_t length = std::ssize(all);
  all.insert(all.begin() + (n.hasInput(2) ? positionIn(n, 2, length, length) : length), n.input(1));
  return Sequence{all};
}

static Item sequenceErase(Node &n) {
  Tensors all = n.sequence(0);
  int64_t length = std::ssize(all);
  if (length == 0)
    refuse("the sequence is empty, so there is nothing to erase");
  all.erase(all.begin() + (n.hasInput(1) ? positionIn(n, 1, length, length - 1) : length - 1));
  return Sequence{all};
}

static Item splitToSequence(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.attr("axis", 0);
  bool keepsAxis = n.attr("keepdims", 1) || n.hasInput(1);
  bool isEven = !n.hasInput(1) || n.input(1).rank() == 0;
  if (isEven && (!n.hasInput(1) || n.constantInt(1) == 1)) {
    axis = normalizeAxis(axis, x.rank());
    Tensor steps = moveAxis(x, axis, 0);
    return Sequence{.stacked = keepsAxis ? unsqueeze(steps, axis + 1) : steps};
  }
  int64_t whole = x.size(axis).fixed("splitting an axis");
  Ints sizes = n.constantInts(1);
  if (isEven) {
    int64_t each = sizes.pop_back_val();
    if (each < 1)
      refuse("the size of a part is ", each, " but should be positive");
    for (int64_t left = whole; left > 0; left -= sizes.back())
      sizes.push_back(std::min(each, left));
  }
  return Sequence{llvm::map_to_vector(splitInto(x, axis, sizes), [&](Tensor part) {
    return keepsAxis ? part : squeeze(part, axis);
  })};
}

static Tensor concatFromSequence(Node &n) {
  bool hasNewAxis = n.attr("new_axis", 0);
  auto axis = n.attr<int64_t>("axis");
  Item given = n.item(0);
  const auto *sequence = std::get_if<Sequence>(&given);
  bool isStacked =
      sequence && sequence->stacked && !sequence->earlier && sequence->stacked.size(0) != 0;
  Tensors all = isStacked ? sequence->elements : n.sequence(0);
  if (hasNewAxis)
    all = llvm::map_to_vector(all, [&](Tensor x) { return unsqueeze(x, axis); });
  if (isStacked) {
    Tensor rest = sequence->stacked;
    axis = normalizeAxis(axis, rest.rank() - (hasNewAxis ? 0 : 1));
    Sizes shape = rest.shape().drop_front();
    all.push_back(hasNewAxis ? moveAxis(rest, 0, axis)
                             : reshape(moveAxis(rest, 0, axis),
                                       setAxes(shape, axis, shape[axis] * rest.size(0))));
  }
  if (all.empty())
    refuse("the sequence is empty, so the result has no shape");
  return concat(all, axis);
}

static Items sequenceMap(Node &n) {
  n.ignore("body");
  size_t length = n.sequence(0).size();
  Items inputs = n.items(), outputs(n.outputCount(), Sequence());
  for (Item &input : inputs)
    if (const auto *sequence = std::get_if<Sequence>(&input))
      input = Sequence{sequence->listAll()};
  for (size_t position : llvm::seq(length)) {
    Items arguments = inputs;
    for (Item &argument : arguments)
      if (const auto *sequence = std::get_if<Sequence>(&argument)) {
        if (sequence->elements.size() != length)
          refuse("its sequences have ", length, " and ", sequence->elements.size(), " elements");
        argument = Tensor(sequence->elements[position]);
      }
    Items results = n.importItems("body", arguments);
    if (results.size() != outputs.size() || !areTensors(results))
      refuse("its body should give ", outputs.size(), " tensors");
    for (auto [output, result] : llvm::zip(outputs, results))
      std::get<Sequence>(output).elements.push_back(std::get<Tensor>(result));
  }
  return outputs;
}

static bool hasElement(Node &n) {
  return n.hasInput(0) && !std::holds_alternative<Nothing>(n.item(0));
}

void addSequenceOperators(OperatorTable &ops) {
  ops.add("Identity", 1, [](Node &n) { return n.item(0); });

  ops.add("SequenceEmpty", 11, [](Node &n) {
    n.ignore("dtype");
    return Item(Sequence());
  });
  ops.add("SequenceConstruct", 11, [](Node &n) { return Item(Sequence{n.inputs()}); });
  ops.add("SequenceLength", 11, sequenceLength);
  ops.add("SequenceAt", 11, sequenceAt);
  ops.add("SequenceInsert", 11, sequenceInsert);
  ops.add("SequenceErase", 11, sequenceErase);
  ops.add("SplitToSequence", 11, splitToSequence);
  ops.add("ConcatFromSequence", 11, concatFromSequence);
  ops.add("SequenceMap", 17, sequenceMap);

  ops.add("Optional", 15, [](Node &n) {
    n.ignore("type");
    return n.hasInput(0) ? n.item(0) : Nothing();
  });
  ops.add("OptionalHasElement", 15,
          [](Node &n) { return full(n.builder(), DType::Bool, {}, hasElement(n)); });
  ops.add("OptionalGetElement", 15, [](Node &n) {
    if (!hasElement(n))
      refuse("the optional has no value; test it with OptionalHasElement first");
    return n.item(0);
  });
}

} // namespace benday::importing
