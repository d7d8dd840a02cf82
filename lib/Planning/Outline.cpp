#include "Globals.h"
#include "Program.h"

#include "benday/Dialect/Scalar.h"
#include "benday/Planning/Passes.h"
#include "benday/Support/Resources.h"

namespace benday {

using namespace planning;

#define GEN_PASS_DEF_OUTLINEPASS
#include "benday/Planning/Passes.h.inc"

using mlir::OpFoldResult;

static vector::CombiningKind combiningKindOf(AccumulateOp op) {
  using Kind = vector::CombiningKind;
  mlir::Type element = elementTypeOf(op);
  if (op.getCombiner() == Combiner::Sum || op.getCombiner() == Combiner::Product)
    return op.getCombiner() == Combiner::Sum ? Kind::ADD : Kind::MUL;
  bool isMax = op.getCombiner() == Combiner::Max;
  if (!element.isInteger())
    return isMax ? Kind::MAXIMUMF : Kind::MINIMUMF;
  if (element.isUnsignedInteger() || element.isInteger(1))
    return isMax ? Kind::MAXUI : Kind::MINUI;
  return isMax ? Kind::MAXSI : Kind::MINSI;
}

namespace {

class Outliner {
public:
  Outliner(const Kernel &kernel, Program &program)
      : kernel(kernel), program(program), builder(kernel.op->getLoc(), kernel.op->getContext()) {}

  /// The function, which is in no module yet, and the arguments to call it with.
  std::pair<func::FuncOp, SmallVector<Value>> run() {
    SmallVector<Value> arguments = collectArguments();
    const char *name = kernel.isConstant ? "once" : "kernel";
    function = func::FuncOp::create(builder.getLoc(), name,
                                    builder.getFunctionType(mlir::ValueRange(arguments), {}));
    function.setPrivate();
    builder.setInsertionPointToEnd(function.addEntryBlock());
    for (const Axis &axis : kernel.axes)
      sizes.push_back(sizeOf(axis.length));
    buildBody();
    builder.create<func::ReturnOp>();
    if (ScheduleAttr schedule = kernel.schedule.toAttribute(builder.getContext()))
      (*function.getOps<linalg::GenericOp>().begin())->setAttr(kScheduleAttr, schedule);
    if (kernel.schedule.alternates != 0)
      function.setArgAttr(spans.size(), kStepAttr, builder.getUnitAttr());
    for (const Size &formula : formulas)
      arguments.push_back(program.sizeValue(formula));
    return {function, arguments};
  }

private:
  /// The elements of one buffer that the kernel touches. They are one argument, so that operands
  /// which lie side by side, such as the gates' weights, need only one register between them.
  struct Span {
    View view;
    int64_t first;
    int64_t last;

    /// The part of the offset that only a call tells, which the kernel's argument includes.
    static Size baseOf(const View &view) { return view.offset - view.offset.constant(); }
  };

  /// A linalg.generic in the making.
  struct Loops {
    int64_t axisCount;
    SmallVector<Value> inputs;
    SmallVector<Value> outputs;
    SmallVector<mlir::AffineMap> inputMaps;
    SmallVector<mlir::AffineMap> outputMaps;
  };

  bool isPanelAxis(const Access &access, int64_t axis) const {
    return access.panelStride != 0 && axis == kernel.schedule.lanes;
  }

  /// From the span's base. What only a call tells is left out, and so reaches past the memref.
  std::pair<int64_t, int64_t> rangeOf(const Access &access) const {
    std::pair range{access.view.offset.constant(), access.view.offset.constant()};
    auto extend = [&](const Size &size, const Size &stride) {
      if (size.isFixed() && stride.isFixed())
        (stride.fixed() < 0 ? range.first : range.second) += (size.fixed() - 1) * stride.fixed();
    };
    extend(access.tableSize, access.tableStride);
    for (int64_t axis : axisRange(0, kernel.axisCount())) {
      Size size = kernel.axes[axis].length;
      if (isPanelAxis(access, axis)) {
        extend(ceilDiv(size, kernel.schedule.tile[axis]), access.panelStride);
        size = kernel.schedule.tile[axis];
      }
      extend(size, access.strides[axis]);
    }
    return range;
  }

  int64_t offsetInSpan(const Access &access) const {
    return access.view.offset.constant() - spans[spanOf(access)].first;
  }

  size_t spanOf(const Access &access) const {
    return llvm::find_if(spans,
                         [&](const Span &span) {
                           return span.view.buffer == access.view.buffer &&
                                  span.view.element == access.view.element &&
                                  span.view.shift == access.view.shift &&
                                  Span::baseOf(span.view) == Span::baseOf(access.view);
                         }) -
           spans.begin();
  }

  SmallVector<Value> collectArguments() {
    for (const Access &access : kernel.accesses) {
      if (!access.view.inMemory())
        continue;
      auto [first, last] = rangeOf(access);
      if (spanOf(access) == spans.size())
        spans.push_back({access.view, first, last});
      Span &span = spans[spanOf(access)];
      span.first = std::min(span.first, first);
      span.last = std::max(span.last, last);
    }
    SmallVector<Value> arguments;
    for (const Span &span : spans)
      arguments.push_back(program.memrefOf(span.view, Span::baseOf(span.view) + span.first,
                                           span.last - span.first + 1));
    if (kernel.schedule.alternates != 0)
      arguments.push_back(NestOp(kernel.op).getStep());
    return arguments;
  }

  Value index(int64_t value) { return builder.create<arith::ConstantIndexOp>(value); }

  /// Each formula becomes an argument, so kernels that differ only in their formulas are one.
  OpFoldResult sizeOf(const Size &size) {
    if (size.isFixed())
      return builder.getIndexAttr(size.fixed());
    size_t index = llvm::find(formulas, size) - formulas.begin();
    if (index == formulas.size()) {
      formulas.push_back(size);
      (void)function.insertArgument(function.getNumArguments(), builder.getIndexType(), {},
                                    builder.getLoc());
    }
    return function.getArguments().take_back(formulas.size())[index];
  }

  Value valueOf(const Size &size) {
    return size.isFixed() ? index(size.fixed()) : mlir::cast<Value>(sizeOf(size));
  }

  /// The access as an operand of a generic with `axisCount` loops. It has only the axes that it
  /// moves along; a packed one has its panels as one more.
  std::pair<Value, mlir::AffineMap> operandFor(const Access &access, int64_t axisCount) {
    SmallVector<mlir::AffineExpr> indices;
    SmallVector<OpFoldResult> shape;
    Sizes strides;
    auto add = [&](mlir::AffineExpr expression, OpFoldResult size, const Size &stride) {
      int64_t at = llvm::find_if(
                       strides, [&](const Size &other) { return other.usual() < stride.usual(); }) -
                   strides.begin();
      indices.insert(indices.begin() + at, expression);
      shape.insert(shape.begin() + at, size);
      strides.insert(strides.begin() + at, stride);
    };
    for (int64_t axis : axisRange(0, axisCount)) {
      mlir::AffineExpr loop = builder.getAffineDimExpr(axis);
      if (isPanelAxis(access, axis)) {
        int64_t tile = kernel.schedule.tile[axis];
        Size panels = ceilDiv(kernel.axes[axis].length, tile);
        add(loop.floorDiv(tile), sizeOf(panels), access.panelStride);
        add(loop % tile, builder.getIndexAttr(tile), 1);
      } else if (access.strides[axis] != 0) {
        add(loop, sizes[axis], access.strides[axis]);
      }
    }
    return {strided(function.getArgument(spanOf(access)), offsetInSpan(access), shape, strides),
            mlir::AffineMap::get(axisCount, 0, indices, builder.getContext())};
  }

  Value strided(Value memory, int64_t offset, ArrayRef<OpFoldResult> shape, const Sizes &strides) {
    auto steps = llvm::map_to_vector(strides, [&](const Size &stride) { return sizeOf(stride); });
    auto type = mlir::MemRefType::get(
        mlir::decomposeMixedValues(llvm::to_vector(shape)).first, elementTypeOf(memory),
        mlir::StridedLayoutAttr::get(builder.getContext(), offset,
                                     mlir::decomposeMixedValues(steps).first));
    return builder.create<memref::ReinterpretCastOp>(type, memory, builder.getIndexAttr(offset),
                                                     shape, steps);
  }

  /// linalg takes the bounds of its loops from its operands, so a loop that none of them moves
  /// along needs one more, which is never read.
  void boundIdleLoops(Loops &loops) {
    for (int64_t axis : axisRange(0, loops.axisCount)) {
      mlir::AffineExpr loop = builder.getAffineDimExpr(axis);
      if (llvm::any_of(
              llvm::concat<mlir::AffineMap>(loops.inputMaps, loops.outputMaps),
              [&](mlir::AffineMap map) { return llvm::is_contained(map.getResults(), loop); }))
        continue;
      loops.inputs.push_back(strided(function.getArgument(0), 0, sizes[axis], 0));
      loops.inputMaps.push_back(mlir::AffineMap::get(loops.axisCount, 0, loop));
    }
  }

  /// Builds a generic that reads the accesses of `role`, after any inputs that `loops` has. `body`
  /// gets those inputs and then the outputs, and gives what to yield.
  void
  buildGeneric(Loops loops, Access::Role role,
               llvm::function_ref<SmallVector<Value>(mlir::ValueRange, mlir::ValueRange)> body) {
    size_t given = loops.inputs.size();
    for (const Access &access : kernel.withRole(role))
      if (access.view.inMemory())
        std::tie(loops.inputs.emplace_back(), loops.inputMaps.emplace_back()) =
            operandFor(access, loops.axisCount);
    boundIdleLoops(loops);
    llvm::append_range(loops.inputMaps, loops.outputMaps);
    SmallVector<mlir::utils::IteratorType> iterators;
    for (const Axis &axis : ArrayRef(kernel.axes).take_front(loops.axisCount))
      iterators.push_back(axis.reduces ? mlir::utils::IteratorType::reduction
                                       : mlir::utils::IteratorType::parallel);

    builder.create<linalg::GenericOp>(
        loops.inputs, loops.outputs, loops.inputMaps, iterators,
        [&](mlir::OpBuilder &, mlir::Location, mlir::ValueRange arguments) {
          scalars.clear();
          size_t next = given;
          for (const Access &access : kernel.withRole(role))
            if (access.view.inMemory())
              scalars[access.op->getResult(0)] =
                  toComputeType(builder, arguments[next++], access.view.element);
          builder.create<linalg::YieldOp>(
              body(arguments.take_front(given), arguments.take_back(loops.outputs.size())));
        });
  }

  Value position(const Access &access, const Size &offset) {
    Value total = valueOf(offset);
    for (auto [axis, stride] : llvm::enumerate(access.strides))
      if (stride != 0)
        total = builder.createOrFold<arith::AddIOp>(
            builder.createOrFold<arith::MulIOp>(builder.create<linalg::IndexOp>(axis),
                                                valueOf(stride)),
            total);
    return total;
  }

  const Access &accessOf(Operation *op) const {
    return *std::ranges::find(kernel.accesses, op, &Access::op);
  }

  /// The memref and the index within it that a gather or a scatter means by `indices`.
  std::pair<Value, Value> tableEntry(const Access &table, Value indices) {
    Value entry = builder.create<arith::IndexCastOp>(builder.getIndexType(), scalarOf(indices));
    Value last = builder.createOrFold<arith::SubIOp>(valueOf(table.tableSize), index(1));
    // A scatter takes one element at a time, so a second comparison would show.
    if (table.op == kernel.scatter)
      entry = builder.create<arith::MinUIOp>(entry, last);
    else
      entry = builder.create<arith::MinSIOp>(builder.create<arith::MaxSIOp>(entry, index(0)), last);
    size_t span = spanOf(table);
    Value start = position(table, offsetInSpan(table));
    entry = builder.createOrFold<arith::MulIOp>(entry, valueOf(table.tableStride));
    return {function.getArgument(span), builder.createOrFold<arith::AddIOp>(start, entry)};
  }

  Value load(std::pair<Value, Value> entry, mlir::Type element) {
    return toComputeType(builder, builder.create<memref::LoadOp>(entry.first, entry.second),
                         element);
  }

  /// One element of `tensor`, which is either read or computed by the kernel's ops.
  Value scalarOf(Value tensor) {
    if (Value known = scalars.lookup(tensor))
      return known;
    auto asNumber = [&](Value index) -> Value {
      return builder.create<arith::IndexCastOp>(builder.getI64Type(), index);
    };
    Value scalar =
        llvm::TypeSwitch<Operation *, Value>(tensor.getDefiningOp())
            .Case([&](ConstantOp op) { return buildScalarConstant(builder, splatOf(op)); })
            .Case([&](ExtentOp op) { return asNumber(valueOf(op.getSize())); })
            .Case([&](PositionOp op) {
              return asNumber(position(accessOf(op), accessOf(op).view.offset));
            })
            .Case([&](ReadAtOp op) {
              return load(tableEntry(accessOf(op), op.getIndex()), elementTypeOf(op));
            })
            .Case([&](DotOp op) {
              return addDot(op,
                            buildScalarConstant(builder, builder.getZeroAttr(elementTypeOf(op))));
            })
            .Default([&](Operation *op) {
              return buildScalar(builder, op,
                                 llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                                   return scalarOf(operand);
                                 }));
            });
    return scalars[tensor] = scalar;
  }

  Value addDot(DotOp op, Value total) {
    Value lhs = scalarOf(op.getLhs()), rhs = scalarOf(op.getRhs());
    return builder.create<AddDotOp>(total.getType(), op.getTerms(), op.getIsUnsigned(), lhs, rhs,
                                    total);
  }

  Value accumulate(AccumulateOp reduce, Value sofar) {
    if (auto words = reduce.getTerm().getDefiningOp<DotOp>(); words && isSumOfProducts(reduce))
      return addDot(words, sofar);
    auto mul = reduce.getTerm().getDefiningOp<MulOp>();
    if (isSumOfProducts(reduce) && !sofar.getType().isInteger())
      return builder.create<math::FmaOp>(scalarOf(mul.getLhs()), scalarOf(mul.getRhs()), sofar);
    return buildCombiner(builder, reduce.getCombiner(), elementTypeOf(reduce), sofar,
                         scalarOf(reduce.getTerm()));
  }

  /// Returns the accumulators, each with an element for every result.
  SmallVector<Value> buildReductions(int64_t parallelCount) {
    Loops loops{.axisCount = kernel.axisCount()};
    for (AccumulateOp reduce : kernel.reductions) {
      mlir::Type element = elementTypeOf(reduce);
      Value accumulator = builder.create<memref::AllocaOp>(
          ArrayRef(sizes).take_front(parallelCount), computeTypeOf(element));
      Value start = buildScalarConstant(builder, identityOf(reduce.getCombiner(), element));
      builder.create<linalg::FillOp>(start, accumulator)
          ->setAttr(kCombineAttr,
                    vector::CombiningKindAttr::get(builder.getContext(), combiningKindOf(reduce)));
      loops.outputs.push_back(accumulator);
      loops.outputMaps.push_back(
          builder.getMultiDimIdentityMap(loops.axisCount).getSliceMap(0, parallelCount));
    }
    buildGeneric(loops, Access::Role::Term, [&](mlir::ValueRange, mlir::ValueRange sums) {
      SmallVector<Value> next;
      for (auto [reduce, sofar] : llvm::zip(kernel.reductions, sums))
        next.push_back(accumulate(reduce, sofar));
      return next;
    });
    return loops.outputs;
  }

  void buildScatter(WriteAtOp scatter) {
    buildGeneric({.axisCount = kernel.axisCount()}, Access::Role::Input, [&](auto, auto) {
      mlir::Type element = elementTypeOf(scatter.getValue());
      auto entry = tableEntry(accessOf(scatter), scatter.getIndex());
      Value next = buildCombiner(builder, scatter.getCombiner(), element, load(entry, element),
                                 scalarOf(scatter.getValue()));
      builder.create<memref::StoreOp>(toStorageType(builder, next, element), entry.first,
                                      entry.second);
      return SmallVector<Value>();
    });
  }

  void buildBody() {
    if (kernel.scatter)
      return buildScatter(kernel.scatter);
    Loops loops{.axisCount = std::ssize(kernel.axesThat(/*reduce=*/false))};
    if (!kernel.reductions.empty())
      loops.inputs = buildReductions(loops.axisCount);
    loops.inputMaps.assign(loops.inputs.size(), builder.getMultiDimIdentityMap(loops.axisCount));
    for (const Access &access : kernel.withRole(Access::Role::Output))
      std::tie(loops.outputs.emplace_back(), loops.outputMaps.emplace_back()) =
          operandFor(access, loops.axisCount);
    buildGeneric(loops, Access::Role::Input, [&](mlir::ValueRange sums, mlir::ValueRange) {
      for (auto [reduce, total] : llvm::zip(kernel.reductions, sums))
        scalars[reduce->getResult(0)] = total;
      SmallVector<Value> results;
      for (const Access &access : kernel.withRole(Access::Role::Output))
        results.push_back(
            toStorageType(builder, scalarOf(access.op->getOperand(0)), access.view.element));
      return results;
    });
  }

  const Kernel &kernel;
  Program &program;
  Builder builder;
  func::FuncOp function;
  SmallVector<Span> spans;
  Sizes formulas;
  SmallVector<OpFoldResult> sizes;
  llvm::DenseMap<Value, Value> scalars;
};

/// What `index` comes to with the sizes of `@run` as they usually are; 0 if data decides that.
int64_t usualValueOf(Value index) {
  Operation *op = index.getDefiningOp();
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(index);
      argument && mlir::isa<func::FuncOp>(argument.getOwner()->getParentOp()))
    return argument.getOwner()
        ->getParentOp()
        ->getParentOp()
        ->getAttrOfType<SizesAttr>(kSymbolsAttr)
        .getSizes()[argument.getArgNumber()]
        .usual();
  if (!mlir::isa_and_present<arith::AddIOp, arith::MulIOp, arith::DivUIOp, arith::MaxSIOp>(op))
    return mlir::getConstantIntValue(index).value_or(0);
  int64_t a = usualValueOf(op->getOperand(0)), b = usualValueOf(op->getOperand(1));
  return mlir::isa<arith::AddIOp>(op)    ? a + b
         : mlir::isa<arith::MulIOp>(op)  ? a * b
         : mlir::isa<arith::MaxSIOp>(op) ? std::max(a, b)
                                         : a / std::max<int64_t>(b, 1);
}

/// How often a call of `@run` usually reaches `op`.
int64_t timesRun(Operation *op) {
  int64_t times = 1;
  while ((op = op->getParentOp())) {
    if (auto stated = op->getAttrOfType<mlir::IntegerAttr>(kTimesAttr))
      return times * stated.getInt();
    if (auto threads = mlir::dyn_cast<scf::ParallelOp>(op))
      times *= usualValueOf(threads.getUpperBound().front());
    if (auto loop = mlir::dyn_cast<scf::ForOp>(op))
      times *= usualValueOf(loop.getUpperBound());
  }
  return times;
}

struct OutlinePass : impl::OutlinePassBase<OutlinePass> {
  using Base::Base;

  void transform(Program &program) override {
    Builder &builder = program.builder();
    std::optional<View> marker;
    if (marksCalls)
      marker =
          program.addState("Profile___kernel", tensorType(1, builder.getI64Type()), Role::Marker);
    llvm::StringMap<func::FuncOp> byText;
    int64_t sites = 0;
    program.forEachNest([&](Kernel &kernel) {
      requireRoom("planning");
      requireReady(kernel);
      auto [function, arguments] = Outliner(kernel, program).run();
      std::string key;
      llvm::raw_string_ostream stream(key);
      function->print(stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope());
      auto [entry, isNew] = byText.try_emplace(key, function);
      if (isNew) {
        function.setName(text(function.getName().str(), "_", byText.size() - 1));
        program.addSymbol(function);
      } else {
        function.erase();
      }

      bool isMarked = marker && !kernel.isConstant;
      if (isMarked)
        program.storeIndex(program.sizeValue(sites++), *marker, program.sizeValue(0));
      auto call = builder.create<func::CallOp>(entry->second, arguments);
      if (isMarked) {
        call->setAttr(kLoopsAttr, builder.getStringAttr(kernel.describe()));
        call->setAttr(kFlopsAttr, builder.getI64IntegerAttr(kernel.flops() * timesRun(call)));
      }
      std::exchange(kernel.op, {}).erase();
    });
  }
};

} // namespace
} // namespace benday
