// Each state has two slots. A step reads one and writes the other, so its kernels may run in any
// order and on any threads.

#include "ScanLoops.h"

#include "Globals.h"

#include "benday/Dialect/Composites.h"

namespace benday::planning {

namespace {

class ScanLowering {
public:
  ScanLowering(ScanOp op, const ScanViews &views, Program &program, NestWriter &nests,
               StepLowering lowerStep)
      : op(op), views(views), program(program), nests(nests), lowerStep(lowerStep),
        zero(program.sizeValue(0)), one(program.sizeValue(1)) {
    for (const View &state : views.states)
      slots.push_back(scratch(state.element, join({2, state.shape})));
  }

  SmallVector<View> lowerPlain() {
    Value length = program.sizeValue(op.getLength());
    for (auto [state, pair] : llvm::zip(views.states, slots))
      nests.copy(state, firstSlot(pair, length));
    forEachStep(length, [&](Value step, SmallVector<View> &arguments, SmallVector<View> &places) {
      program.builder().getBlock()->getParentOp()->setAttr(
          kStepsAttr, SizesAttr::get(op.getContext(), op.getLength()));
      for (const View &sequence : views.sequences)
        arguments.push_back(program.row(sequence, step));
      for (const View &output : views.outputs)
        places.push_back(program.row(output, step));
      lowerStep(arguments, places);
    });
    return llvm::map_to_vector(slots, [&](const View &pair) { return lastSlot(pair, length); });
  }

  /// The rows are sorted by falling length, so those that have a step are always the first ones.
  /// The states stay in that order. Sequences are gathered for each step and outputs scattered,
  /// which passes through the cache once, as reading them in place would.
  SmallVector<View> lowerRagged() {
    for (const View &output : views.outputs)
      nests.copy(zeros(output), output);
    if (views.lengths->shape.front() == 0)
      return views.states;
    Value longest = sortRows();

    Value rowCount = program.sizeValue(views.lengths->shape.front());
    for (auto [index, state, pair] : llvm::enumerate(views.states, slots)) {
      if (!op.hasRows(index))
        nests.copy(state, firstSlot(pair, longest));
      else
        forEachRow(rowCount, [&](Value rank, Value row) {
          nests.copy(program.row(state, row), program.row(firstSlot(pair, lengthOf(row)), rank));
        });
    }
    forEachStep(longest, [&](Value step, SmallVector<View> &arguments, SmallVector<View> &places) {
      lowerRaggedStep(step, arguments, places);
    });

    SmallVector<View> results;
    for (auto [index, state, pair] : llvm::enumerate(views.states, slots)) {
      results.push_back(op.hasRows(index) ? scratch(state.element, state.shape)
                                          : lastSlot(pair, longest));
      if (op.hasRows(index))
        forEachRow(rowCount, [&](Value rank, Value row) {
          nests.copy(program.row(lastSlot(pair, lengthOf(row)), rank),
                     program.row(results.back(), row));
        });
    }
    return results;
  }

private:
  template <typename Op>
  Value apply(Value a, Value b) {
    return program.builder().createOrFold<Op>(a, b);
  }

  View scratch(mlir::Type element, const Sizes &shape) {
    return program.allocate(element, shape, {}, /*isConstant=*/false);
  }

  View zeros(const View &like) {
    return View{.source = View::Source::Splat,
                .splat = program.builder().getZeroAttr(like.element),
                .element = like.element}
        .broadcastTo(like.shape);
  }

  /// The slot that holds a state between the steps `boundary - 1` and `boundary`.
  View slotAt(const View &pair, Value boundary) {
    return program.row(pair, apply<arith::AndIOp>(boundary, one));
  }
  View firstSlot(const View &pair, Value length) {
    return slotAt(pair, op.getReverse() ? length : zero);
  }
  View lastSlot(const View &pair, Value length) {
    return slotAt(pair, op.getReverse() ? zero : length);
  }

  void countDown(Value count, llvm::function_ref<void(Value)> body) {
    Value last = apply<arith::SubIOp>(count, one);
    program.loop(count, [&](Value turn) { body(apply<arith::SubIOp>(last, turn)); });
  }

  /// `body` gets the step, and the slots that it reads and writes.
  void forEachStep(Value length,
                   llvm::function_ref<void(Value, SmallVector<View> &, SmallVector<View> &)> body) {
    auto takeStep = [&](Value step) {
      Value from = step, to = apply<arith::AddIOp>(step, one);
      if (op.getReverse())
        std::swap(from, to);
      SmallVector<View> arguments, places;
      for (const View &pair : slots) {
        arguments.push_back(slotAt(pair, from));
        places.push_back(slotAt(pair, to));
      }
      body(step, arguments, places);
    };
    op.getReverse() ? countDown(length, takeStep) : program.loop(length, takeStep);
  }

  Value lengthOf(Value row) { return program.loadIndex(*views.lengths, row); }

  /// `body` gets a row's place in the sorted order, and its place in the batch.
  void forEachRow(Value count, llvm::function_ref<void(Value rank, Value row)> body) {
    program.loop(count, [&](Value rank) { body(rank, program.loadIndex(order, rank)); });
  }

  /// A stable counting sort, which fills `order` and `live`. Returns the greatest length.
  Value sortRows() {
    mlir::Type integer = views.lengths->element;
    order = scratch(integer, views.lengths->shape);
    live = scratch(integer, op.getLength() + 1);
    Value rowCount = program.sizeValue(order.shape.front());
    Value stepCount = program.sizeValue(op.getLength());
    auto add = [&](Value step, Value amount) {
      Value total = apply<arith::AddIOp>(program.loadIndex(live, step), amount);
      program.storeIndex(total, live, step);
      return total;
    };

    // For each length, first how many rows have it, and then how many have at least it.
    program.loop(apply<arith::AddIOp>(stepCount, one),
                 [&](Value step) { program.storeIndex(zero, live, step); });
    program.loop(rowCount, [&](Value row) { add(lengthOf(row), one); });
    countDown(stepCount, [&](Value step) {
      add(step, program.loadIndex(live, apply<arith::AddIOp>(step, one)));
    });
    // Each row takes the last free place of its length, which leaves how many rows are longer.
    Value minusOne = apply<arith::SubIOp>(zero, one);
    countDown(rowCount,
              [&](Value row) { program.storeIndex(row, order, add(lengthOf(row), minusOne)); });

    View longest = scratch(integer, 1);
    program.storeIndex(zero, longest, zero);
    forEachRow(apply<arith::MinSIOp>(rowCount, one),
               [&](Value, Value row) { program.storeIndex(lengthOf(row), longest, zero); });
    return program.loadIndex(longest, zero);
  }

  View stepOf(const View &sequence, Value row, Value step) {
    if (views.starts)
      return program.row(sequence,
                         apply<arith::AddIOp>(program.loadIndex(*views.starts, row), step));
    return program.row(program.row(sequence, step), row);
  }

  void lowerRaggedStep(Value step, SmallVector<View> &arguments, SmallVector<View> &places) {
    size_t stateCount = slots.size();
    for (size_t index : llvm::seq(stateCount))
      if (op.hasRows(index))
        arguments[index].shape.front() = places[index].shape.front() = op.getLiveRows();
    Value liveRows = program.loadIndex(live, step);
    program.defineInLoop(op.getLiveRows(), liveRows, views.lengths->shape.front());
    auto addBuffers = [&](ArrayRef<View> sequences, SmallVector<View> &buffers) {
      for (const View &all : sequences)
        buffers.push_back(
            scratch(all.element,
                    join({op.getLiveRows(), all.shape.drop_front(op.getOuterShape().size())})));
    };
    addBuffers(views.sequences, arguments);
    addBuffers(views.outputs, places);

    forEachRow(liveRows, [&](Value rank, Value row) {
      for (auto [all, buffer] : llvm::zip(views.sequences, llvm::drop_begin(arguments, stateCount)))
        nests.copy(stepOf(all, row, step), program.row(buffer, rank));
    });
    lowerStep(arguments, places);
    forEachRow(liveRows, [&](Value rank, Value row) {
      for (auto [all, buffer] : llvm::zip(views.outputs, llvm::drop_begin(places, stateCount)))
        nests.copy(program.row(buffer, rank), stepOf(all, row, step));
    });
  }

  ScanOp op;
  const ScanViews &views;
  Program &program;
  NestWriter &nests;
  StepLowering lowerStep;
  Value zero, one;
  SmallVector<View> slots;
  /// The rows by falling length, and for each step how many of them have it.
  View order, live;
};

} // namespace

SmallVector<View> lowerScan(ScanOp op, const ScanViews &views, Program &program, NestWriter &nests,
                            StepLowering lowerStep) {
  ScanLowering lowering(op, views, program, nests, lowerStep);
  return views.lengths ? lowering.lowerRagged() : lowering.lowerPlain();
}

} // namespace benday::planning
