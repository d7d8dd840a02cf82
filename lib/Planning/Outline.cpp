#include "Outline.h"

#include "benday/Dialect/Scalar.h"
#include "benday/Support/Resources.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace benday::planning {

namespace arith = mlir::arith;
namespace func = mlir::func;
namespace linalg = mlir::linalg;
namespace memref = mlir::memref;
using mlir::OpFoldResult;

static mlir::vector::CombiningKind combiningKindOf(ReduceOp op) {
  using Kind = mlir::vector::CombiningKind;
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
      : kernel(kernel), program(program), caller(program.builder(kernel.isConstant)),
        builder(caller.getLoc(), caller.getContext()) {}

  void run() {
    SmallVector<Value> arguments = collectArguments();
    const char *name = kernel.isConstant ? "once" : "kernel";
    function = func::FuncOp::create(builder.getLoc(), name,
                                    builder.getFunctionType(mlir::ValueRange(arguments), {}));
    function.setPrivate();
    builder.setInsertionPointToEnd(function.addEntryBlock());
    for (const Axis &axis : kernel.axes)
      sizes.push_back(sizeOf(axis));
    buildBody();
    builder.create<func::ReturnOp>();
    kernel.schedule.attachTo(*function.getOps<linalg::GenericOp>().begin());
    auto call = caller.create<func::CallOp>(program.addKernel(function), arguments);
    if (!kernel.isConstant)
      program.mark(call, text(call.getCallee().str(), " ", kernel.describe()), kernel.flops());
  }

private:
  /// The elements of one buffer that the kernel touches. They are one argument, so that operands
  /// which lie side by side, such as the gates' weights, need only one register between them.
  struct Span {
    View view;
    int64_t first;
    int64_t last;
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

  std::pair<int64_t, int64_t> rangeOf(const Access &access) const {
    std::pair range{access.view.offset, access.view.offset};
    auto extend = [&](int64_t size, int64_t stride) {
      (stride < 0 ? range.first : range.second) += (size - 1) * stride;
    };
    extend(access.tableSize.most(), access.tableStride);
    for (int64_t axis : axisRange(0, kernel.axisCount())) {
      int64_t size = kernel.axes[axis].size;
      if (isPanelAxis(access, axis)) {
        extend(llvm::divideCeilSigned(size, kernel.schedule.tile[axis]), access.panelStride);
        size = kernel.schedule.tile[axis];
      }
      extend(size, access.strides[axis]);
    }
    return range;
  }

  size_t spanOf(const Access &access) const {
    return llvm::find_if(spans,
                         [&](const Span &span) {
                           return span.view.buffer == access.view.buffer &&
                                  span.view.shift == access.view.shift;
                         }) -
           spans.begin();
  }

  SmallVector<Value> collectArguments() {
    for (const Axis &axis : kernel.axes)
      axis.length.addSymbolsTo(symbols);
    for (const Access &access : kernel.accesses) {
      access.view.number.addSymbolsTo(symbols);
      access.tableSize.addSymbolsTo(symbols);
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
      arguments.push_back(
          program.memrefOf(caller, span.view, span.first, span.last - span.first + 1));
    if (kernel.schedule.alternates != 0)
      arguments.push_back(kernel.step);
    for (const Symbol &symbol : symbols)
      arguments.push_back(program.sizeValue(Size(symbol)));
    return arguments;
  }

  Value index(int64_t value) { return builder.create<arith::ConstantIndexOp>(value); }

  OpFoldResult sizeOf(const Axis &axis) {
    if (axis.isFixed())
      return builder.getIndexAttr(axis.size);
    return valueOf(axis.length);
  }

  Value valueOf(const Size &size) {
    return buildSize(builder, size, [&](const Symbol &symbol) {
      return function.getArguments().take_back(
          symbols.size())[llvm::find(symbols, symbol) - symbols.begin()];
    });
  }

  /// The access as an operand of a generic with `axisCount` loops. It has only the axes that it
  /// moves along; a packed one has its panels as one more.
  std::pair<Value, mlir::AffineMap> operandFor(const Access &access, int64_t axisCount) {
    SmallVector<mlir::AffineExpr> indices;
    SmallVector<OpFoldResult> shape;
    Ints strides;
    auto add = [&](mlir::AffineExpr expression, OpFoldResult size, int64_t stride) {
      const int64_t *place = llvm::find_if(strides, [&](int64_t other) { return other < stride; });
      int64_t at = place - strides.begin();
      indices.insert(indices.begin() + at, expression);
      shape.insert(shape.begin() + at, size);
      strides.insert(strides.begin() + at, stride);
    };
    for (int64_t axis : axisRange(0, axisCount)) {
      mlir::AffineExpr loop = builder.getAffineDimExpr(axis);
      if (isPanelAxis(access, axis)) {
        int64_t tile = kernel.schedule.tile[axis];
        int64_t panels = llvm::divideCeilSigned(kernel.axes[axis].size, tile);
        add(loop.floorDiv(tile), builder.getIndexAttr(panels), access.panelStride);
        add(loop % tile, builder.getIndexAttr(tile), 1);
      } else if (access.strides[axis] != 0) {
        add(loop, sizes[axis], access.strides[axis]);
      }
    }
    size_t span = spanOf(access);
    return {
        strided(function.getArgument(span), access.view.offset - spans[span].first, shape, strides),
        mlir::AffineMap::get(axisCount, 0, indices, builder.getContext())};
  }

  Value strided(Value memory, int64_t offset, ArrayRef<OpFoldResult> shape, IntsRef strides) {
    Ints fixed = mlir::decomposeMixedValues(llvm::to_vector(shape)).first;
    auto type =
        mlir::MemRefType::get(fixed, elementTypeOf(memory),
                              mlir::StridedLayoutAttr::get(builder.getContext(), offset, strides));
    return builder.create<memref::ReinterpretCastOp>(
        type, memory, builder.getIndexAttr(offset), shape,
        mlir::getAsIndexOpFoldResult(builder.getContext(), strides));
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
            scalars[access.value] =
                read(access, access.view.inMemory() ? arguments[next++] : Value());
          builder.create<linalg::YieldOp>(
              body(arguments.take_front(given), arguments.take_back(loops.outputs.size())));
        });
  }

  Value position(const Access &access, int64_t offset) {
    Value total = index(offset);
    for (auto [axis, stride] : llvm::enumerate(access.strides))
      if (stride != 0)
        total = builder.createOrFold<arith::AddIOp>(
            builder.createOrFold<arith::MulIOp>(builder.create<linalg::IndexOp>(axis),
                                                index(stride)),
            total);
    return total;
  }

  Value read(const Access &access, Value element) {
    switch (access.view.source) {
    case View::Source::Memory:
      return toComputeType(builder, element, access.view.element);
    case View::Source::Splat:
      return buildScalarConstant(builder, access.view.splat);
    case View::Source::Position:
      return builder.create<arith::IndexCastOp>(builder.getI64Type(),
                                                position(access, access.view.offset));
    case View::Source::Extent:
      return builder.create<arith::IndexCastOp>(builder.getI64Type(), valueOf(access.view.number));
    }
    llvm_unreachable("covered switch");
  }

  /// The memref and the index within it that a gather or a scatter means by `indices`.
  std::pair<Value, Value> tableEntry(Value result, Value indices) {
    const Access &table =
        *llvm::find_if(kernel.withRole(Access::Role::Table),
                       [&](const Access &access) { return access.value == result; });
    Value entry = builder.create<arith::IndexCastOp>(builder.getIndexType(), scalarOf(indices));
    entry = builder.create<arith::MaxSIOp>(entry, index(0));
    Value size = valueOf(table.tableSize);
    entry =
        builder.create<arith::MinSIOp>(entry, builder.createOrFold<arith::SubIOp>(size, index(1)));
    size_t span = spanOf(table);
    Value start = position(table, table.view.offset - spans[span].first);
    entry = builder.createOrFold<arith::MulIOp>(entry, index(table.tableStride));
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
    Value scalar;
    if (auto gather = tensor.getDefiningOp<GatherOp>())
      scalar = load(tableEntry(tensor, gather.getIndices()), elementTypeOf(tensor));
    else
      scalar = buildScalar(builder, tensor.getDefiningOp(),
                           llvm::map_to_vector(tensor.getDefiningOp()->getOperands(),
                                               [&](Value operand) { return scalarOf(operand); }));
    return scalars[tensor] = scalar;
  }

  Value accumulate(ReduceOp reduce, Value sofar) {
    auto mul = reduce.getInput().getDefiningOp<MulOp>();
    if (mul && reduce.getCombiner() == Combiner::Sum && !sofar.getType().isInteger() &&
        mul->getBlock() == reduce->getBlock())
      return builder.create<mlir::math::FmaOp>(scalarOf(mul.getLhs()), scalarOf(mul.getRhs()),
                                               sofar);
    return buildCombiner(builder, reduce.getCombiner(), elementTypeOf(reduce), sofar,
                         scalarOf(reduce.getInput()));
  }

  /// Returns the accumulators, each with an element for every result.
  SmallVector<Value> buildReductions(int64_t parallelCount) {
    Loops loops{.axisCount = kernel.axisCount()};
    for (ReduceOp reduce : kernel.reductions) {
      mlir::Type element = elementTypeOf(reduce);
      Value accumulator = builder.create<memref::AllocaOp>(
          ArrayRef(sizes).take_front(parallelCount), computeTypeOf(element));
      Value start = buildScalarConstant(builder, identityOf(reduce.getCombiner(), element));
      builder.create<linalg::FillOp>(start, accumulator)
          ->setAttr(kCombineAttr, mlir::vector::CombiningKindAttr::get(builder.getContext(),
                                                                       combiningKindOf(reduce)));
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

  void buildScatter(ScatterOp scatter) {
    buildGeneric({.axisCount = kernel.axisCount()}, Access::Role::Input, [&](auto, auto) {
      mlir::Type element = elementTypeOf(scatter);
      auto entry = tableEntry(scatter, scatter.getIndices());
      Value next = buildCombiner(builder, scatter.getCombiner(), element, load(entry, element),
                                 scalarOf(scatter.getUpdates()));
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
        results.push_back(toStorageType(builder, scalarOf(access.value), access.view.element));
      return results;
    });
  }

  const Kernel &kernel;
  Program &program;
  Builder &caller;
  Builder builder;
  func::FuncOp function;
  SmallVector<Span> spans;
  std::vector<Symbol> symbols;
  SmallVector<OpFoldResult> sizes;
  llvm::DenseMap<Value, Value> scalars;
};

} // namespace

void outlineAndCall(const Kernel &kernel, Program &program) {
  requireRoom("planning");
  Outliner(kernel, program).run();
}

} // namespace benday::planning
