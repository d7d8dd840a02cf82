#include "NestWriter.h"

#include "Tiling.h"

#include "benday/Support/Error.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/IRMapping.h"

namespace benday::planning {

void NestWriter::begin(const Sizes &parallel, const Sizes &reducing, bool isConstant) {
  Builder &builder = program.builder(isInPrepare = isConstant);
  nest = builder.create<NestOp>(SizesAttr::get(builder.getContext(), parallel),
                                SizesAttr::get(builder.getContext(), reducing), nullptr,
                                mlir::ValueRange(), nullptr, nullptr, nullptr);
  body.setLoc(builder.getLoc());
  body.setInsertionPointToEnd(&nest.getRegion().emplaceBlock());
  axisCount = parallel.size() + reducing.size();
}

template <typename Op, typename... Arguments>
Op NestWriter::access(const View &view, const Sizes &strides, const Arguments &...arguments) {
  Sizes all = join({strides, Sizes(axisCount - strides.size(), 0)});
  auto op =
      body.create<Op>(arguments..., Value(), mlir::FlatSymbolRefAttr(), Value(), Size(0), all);
  setPlace(op, view, all);
  return op;
}

/// `order` says which axis of the table each axis of the nest is.
template <typename Op, typename... Arguments>
Op NestWriter::accessTable(const View &table, int64_t axis, IntsRef order,
                           const Arguments &...arguments) {
  return access<Op>(table, permute(setAxes(table.strides, axis, 0), order), arguments...,
                    SizesAttr::get(body.getContext(), table.shape[axis]), table.strides[axis]);
}

Value NestWriter::read(const View &view, const Sizes &strides) {
  mlir::RankedTensorType type = tensorType({}, view.element);
  switch (view.source) {
  case View::Source::Memory:
    return access<ReadOp>(view, strides, type, /*to_pack=*/false, /*panel_stride=*/Size(0));
  case View::Source::Splat:
    return constant(body, mlir::DenseElementsAttr::get(type, mlir::Attribute(view.splat))).value();
  case View::Source::Position:
    return body.create<PositionOp>(type, view.offset,
                                   join({strides, Sizes(axisCount - strides.size(), 0)}));
  case View::Source::Extent:
    return sizeScalar(body, view.number).value();
  }
  llvm_unreachable("covered switch");
}

void NestWriter::write(Value value, const View &view) {
  access<WriteOp>(view, view.strides, value);
}

void NestWriter::finish(int64_t lanes) {
  Builder &builder = program.builder(isInPrepare);
  nest->moveBefore(builder.getBlock(), builder.getInsertionPoint());
  Kernel kernel = program.read(nest);
  if (kernel.isEmpty())
    return nest.erase();
  kernel.schedule.lanes = lanes;
  if (kernel.scatter)
    kernel.mergeAxes(/*reducing=*/true);
  else
    kernel.followOutput();
  program.store(kernel);
}

void NestWriter::copy(const View &from, const View &to) {
  if (from == to)
    return;
  begin(to.shape, {}, to.buffer.isConstant);
  Value element = read(from, from.strides);
  write(from.element == to.element ? element : cast({body, element}, dtypeOf(to.element)).value(),
        to);
  finish();
}

void NestWriter::joinWords(const View &parts, const View &words) {
  int64_t last = parts.rank() - 1, bits = 8 * bytesOf(parts.element);
  int64_t count = bytesOf(words.element) / bytesOf(parts.element);
  auto joinSome = [&](const Size &first, const Size &length, int64_t present) {
    View to = words.narrowed(last, first, length);
    begin(to.shape, {}, to.buffer.isConstant);
    Tensor word;
    for (int64_t index : llvm::seq(present)) {
      View from = parts.sliced(setAxes(Sizes(last + 1, 0), last, first * count + index),
                               setAxes(Ints(last + 1, 1), last, count), to.shape);
      Tensor part =
          cast({body, read(from, from.strides)}, bits == 8 ? DType::UInt8 : DType::UInt16);
      part = cast(part, dtypeOf(words.element));
      word = word ? word | part << index * bits : part;
    }
    write(word.value(), to);
    finish();
  };
  Size whole = floorDiv(parts.shape.back(), count);
  joinSome(0, whole, count);
  if (Size rest = parts.shape.back() - whole * count; rest != 0)
    joinSome(whole, 1, rest.fixed());
}

void NestWriter::scatter(ScatterOp op, const View &result, Lookup lookup) {
  View indices = lookup(op.getIndices(), false), updates = lookup(op.getUpdates(), false);
  // Updates may meet in one place, so they run in order, as the steps of a reduction do.
  begin({}, indices.shape, result.buffer.isConstant);
  Value index = read(indices, indices.strides), update = read(updates, updates.strides);
  accessTable<WriteAtOp>(result, static_cast<int64_t>(op.getAxis()), axisRange(0, result.rank()),
                         op.getCombiner(), update, index);
  finish();
}

/// The layout of a result with no reduction: that of its largest operand, so that both stream.
static Ints orderOfInputs(ArrayRef<View> inputs, int64_t rank) {
  const View *largest = nullptr;
  auto stillAxes = [](const View &view) { return llvm::count(view.strides, 0); };
  for (const View &view : inputs)
    if (view.inMemory() && (!largest || stillAxes(view) < stillAxes(*largest)))
      largest = &view;
  return largest ? largest->order() : axisRange(0, rank);
}

SmallVector<View> NestWriter::compute(KernelOp op, bool isConstant, Placement &placement,
                                      Lookup lookup) {
  // Storing a table is a nest too, so it comes first.
  llvm::DenseMap<Operation *, View> tables;
  for (GatherOp gather : op.getOps<GatherOp>())
    tables[gather] = lookup(gather.getData(), true);

  // From the nest's axes, the reduced ones last, to those of the reductions' input.
  Sizes shape = shapeOf(op.getResult(0)), reducing;
  Ints order = axisRange(0, std::ssize(shape)), termAxes;
  ReduceOp first = op.getOps<ReduceOp>().empty() ? ReduceOp() : *op.getOps<ReduceOp>().begin();
  if (first) {
    reducing = permute(shapeOf(first.getInput()), first.getAxes());
    termAxes =
        join({dropAxes(axisRange(0, rankOf(first.getInput())), first.getAxes()), first.getAxes()});
    if (llvm::is_contained(reducing, 0))
      refuse("a reduction of no elements cannot be lowered; run --benday-decompose first");
  }
  begin(shape, reducing, isConstant);
  if (auto loop = mlir::dyn_cast<scf::ForOp>(nest->getParentOp()))
    nest.getStepMutable().assign(loop.getInductionVar());

  mlir::IRMapping elements;
  SmallVector<View> inputs;
  for (Operation &inner : op.getBody()->without_terminator()) {
    IntsRef axes = rankOf(inner.getOperands().back()) > std::ssize(shape) ? termAxes : order;
    auto gather = mlir::dyn_cast<GatherOp>(inner);
    if (gather)
      inputs.push_back(tables[gather]);
    SmallVector<Value> operands;
    for (Value operand : inner.getOperands().drop_front(gather ? 1 : 0)) {
      if (!elements.contains(operand)) {
        const View &view = inputs.emplace_back(lookup(operand, false));
        elements.map(operand, read(view, permute(view.strides, axes)));
      }
      operands.push_back(elements.lookup(operand));
    }
    mlir::Type type = tensorType({}, elementTypeOf(inner.getResult(0)));
    Operation *element = nullptr;
    if (gather)
      element = accessTable<ReadAtOp>(tables[gather], static_cast<int64_t>(gather.getAxis()), axes,
                                      type, operands[0]);
    else if (auto reduce = mlir::dyn_cast<ReduceOp>(inner))
      element = body.create<AccumulateOp>(type, reduce.getCombiner(), operands[0]);
    else
      element = mlir::clone(body, &inner, type, operands);
    elements.map(inner.getResult(0), element->getResult(0));
  }

  auto yielded = op.getBody()->getTerminator()->getOperands();
  SmallVector<View> outputs;
  for (auto [result, value] : llvm::zip(op.getResults(), yielded))
    for (const View &place : placement.wishesFor(result))
      write(elements.lookup(value), outputs.emplace_back(place));

  // Results that may lie anywhere get the lanes as their innermost axis.
  int64_t lanes = Schedule::kNone;
  if (!first) {
    order = orderOfInputs(inputs, std::ssize(shape));
  } else if (!isConstant && !llvm::is_contained(shape, 0)) {
    // What a loop leaves as it is shows only once the nest has its symbols.
    program.store(program.read(nest));
    Kernel kernel = program.read(nest);
    if (std::optional<uint64_t> preferred = first.getLanes())
      kernel.preferredLanes =
          llvm::find(termAxes, static_cast<int64_t>(*preferred)) - termAxes.begin();
    // The preference is for the sake of the next layer, and idle if the results have another
    // layout.
    if (kernel.preferredLanes != Schedule::kNone && !kernel.axes[kernel.preferredLanes].reduces &&
        outputs.size() >= op.getNumResults() && llvm::all_of(outputs, [&](const View &place) {
          return usualDistance(place.strides[kernel.preferredLanes]) > 1;
        }))
      kernel.preferredLanes = Schedule::kNone;
    lanes = chooseTiling(kernel, program.machine()).lanes;
    std::ranges::stable_partition(order, [&](int64_t axis) { return axis != lanes; });
  }
  SmallVector<View> homes;
  for (auto [result, value] : llvm::zip(op.getResults(), yielded)) {
    homes.push_back(placement.homeOf(result, order));
    if (placement.wishesFor(result).empty())
      write(elements.lookup(value), outputs.emplace_back(homes.back()));
  }

  // A convolution has its channels in the lanes, so it stores into [N, C, H, W] lane by lane. For
  // elements of one or two bytes that takes LLVM very long, and is slower than transposing later.
  std::vector<std::pair<View, View>> detours;
  for (auto [store, place] : llvm::zip(nest.getOps<WriteOp>(), outputs)) {
    if (lanes == Schedule::kNone || lanes >= place.rank() || place.strides[lanes] == 1 ||
        bytesOf(place.element) >= 4)
      continue;
    View scratch = program.allocate(place.element, place.shape, order, /*isConstant=*/false);
    setPlace(store, scratch, join({scratch.strides, Sizes(reducing.size(), 0)}));
    detours.emplace_back(scratch, place);
  }
  finish(lanes);
  for (const auto &[from, to] : detours)
    copy(from, to);
  return homes;
}

} // namespace benday::planning
