#include "Positions.h"

#include "benday/Edges/Passes.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

#include <numeric>

namespace benday::edges {

/// Whether each element of the constant `value` is `expected`, given its index and its step.
static bool isEach(Value value, const Place &place,
                   llvm::function_ref<mlir::Attribute(int64_t index, int64_t step)> expected) {
  auto constant = value.getDefiningOp<ConstantOp>();
  int64_t stride = product(shapeOf(value).drop_front(place.axis + 1)).fixed();
  int64_t length = place.lengthIn(value).fixed();
  return constant && llvm::all_of(llvm::seq(constant.getValue().size()), [&](int64_t index) {
           return constant.getValue().getValues<mlir::Attribute>()[index] ==
                  expected(index, index / stride % length);
         });
}

bool isSteady(Value value, const Place &place, int64_t period) {
  int64_t stride = product(shapeOf(value).drop_front(place.axis + 1)).fixed();
  return isEach(value, place, [&](int64_t index, int64_t step) {
    auto elements = value.getDefiningOp<ConstantOp>().getValue().getValues<mlir::Attribute>();
    return elements[index - (step - step % period) * stride];
  });
}

bool countsSteps(Value value, const Place &place) {
  mlir::Type type = elementTypeOf(value);
  return place.outer == 1 &&
         (value.getDefiningOp<IotaOp>() ||
          isEach(value, place, [&](int64_t, int64_t step) -> mlir::Attribute {
            if (mlir::isa<mlir::FloatType>(type))
              return mlir::FloatAttr::get(type, static_cast<double>(step));
            return type.getIntOrFloatBitWidth() < 32 ? nullptr : mlir::IntegerAttr::get(type, step);
          }));
}

Tensor positionsOf(Builder &builder, const Stretch &stretch, int64_t axis, int64_t rank) {
  return alongAxis(stretch.first() + iota(builder, stretch.length), axis, rank);
}

namespace {

class Repositioner {
public:
  Repositioner(Builder &builder, Substitute substitute)
      : builder(builder), substitute(substitute) {}

  Tensor at(Value value, ArrayRef<Stretch> stretches) {
    if (stretches.empty())
      return {builder, value};
    // Within one tree, a length stands for one stretch.
    std::string key;
    for (const Stretch &stretch : stretches)
      key += text(stretch.place.axis, ":", stretch.length, " ");
    if (auto found = known[value].find(key); found != known[value].end())
      return found->second;
    Tensor result = substitute ? substitute(value, stretches) : Tensor();
    result = result ? result : compute(value, stretches);
    return known[value][key] = result;
  }

private:
  [[noreturn]] void refuseAt(Value value) {
    Operation *op = value.getDefiningOp();
    refuseStreaming(op && op->getNumOperands() > 0 ? op : *value.user_begin(),
                    "depends on the position in time");
  }

  Tensor compute(Value value, ArrayRef<Stretch> stretches) {
    Sizes shape = shapeOf(value);
    for (const Stretch &stretch : stretches)
      shape[stretch.place.axis] = stretch.length * stretch.place.outer;
    mlir::Type type = tensorType(shape, elementTypeOf(value));
    if (splatOf(value))
      return broadcast(fillerOf(builder, value), shape);
    Operation *op = value.getDefiningOp();
    if (!op || op->getNumRegions() > 0)
      refuseAt(value);
    if (op->getNumOperands() == 0)
      return extend(value, stretches, shape);
    if (auto slice = mlir::dyn_cast<SliceOp>(op))
      return lookUp(slice, stretches, shape);
    if (auto reshape = mlir::dyn_cast<ReshapeOp>(op))
      return benday::reshape(at(reshape.getInput(), beforeReshape(reshape, stretches)), shape);

    SmallVector<Ints> labels = labelAxes(op);
    SmallVector<Value> operands;
    for (auto [operand, own] : llvm::zip(op->getOperands(), labels)) {
      SmallVector<Stretch, 2> inner;
      for (Stretch stretch : stretches) {
        int64_t label = labels.back()[stretch.place.axis];
        if (label == kMixed || Sliding::of(op, label) != Sliding())
          refuseAt(value);
        if (std::optional<int64_t> axis = axisWithLabel(own, label)) {
          stretch.place.axis = *axis;
          inner.push_back(stretch);
        }
      }
      operands.push_back(at(operand, inner).value());
    }
    return {builder, mlir::clone(builder, op, type, operands)->getResult(0)};
  }

  Tensor extend(Value source, ArrayRef<Stretch> stretches, const Sizes &shape) {
    Tensor x(builder, source);
    const Stretch *counted = nullptr;
    for (const Stretch &stretch : stretches) {
      if (countsSteps(source, stretch.place))
        counted = &stretch;
      else if (!isSteady(source, stretch.place))
        refuseAt(source);
    }
    if (counted)
      return broadcast(
          cast(max(positionsOf(builder, *counted, counted->place.axis, x.rank()), 0), x.dtype()),
          shape);
    for (const Stretch &stretch : stretches)
      x = stretch.place.apply(x, [&](Tensor y, int64_t axis) {
        return broadcast(narrow(y, axis, 0, 1), setAxes(y.shape(), axis, stretch.length));
      });
    return x;
  }

  Tensor lookUp(SliceOp slice, ArrayRef<Stretch> stretches, const Sizes &shape) {
    auto crops = [&](const Stretch &each) {
      return Sliding::of(slice, each.place.axis) != Sliding();
    };
    Tensor table = at(slice.getInput(), llvm::filter_to_vector(stretches, std::not_fn(crops)));
    Sizes starts = slice.getFirsts();
    Ints steps(slice.getSteps());
    mlir::Location user = builder.getLoc();
    builder.setLoc(slice.getLoc());
    for (const Stretch &stretch : llvm::make_filter_range(stretches, crops)) {
      int64_t axis = stretch.place.axis;
      Tensor rows =
          max(positionsOf(builder, stretch, axis, table.rank()), 0) * steps[axis] + starts[axis];
      check(rows < table.size(axis),
            text("the stream has outrun its ", table.size(axis), " positions; reset the stream"));
      table = gather(table, broadcast(rows, setAxes(table.shape(), axis, stretch.length)), axis);
      starts[axis] = 0;
      steps[axis] = 1;
    }
    builder.setLoc(user);
    return benday::slice(table, starts, steps, shape);
  }

  SmallVector<Stretch, 2> beforeReshape(ReshapeOp op, ArrayRef<Stretch> stretches) {
    SmallVector<Stretch, 2> inner;
    for (const Stretch &stretch : stretches) {
      std::optional<Place> place = stretch.place.reshaped(op, op.getInput());
      if (!place)
        refuseAt(op);
      int64_t from = place->lengthIn(op.getInput()).fixed(),
              to = stretch.place.lengthIn(op).fixed();
      std::optional<Size> length = exactQuotient(stretch.length * from, to);
      if (!length)
        refuseAt(op);
      int64_t common = std::gcd(from, to);
      auto first = [given = stretch.first, up = from / common, down = to / common] {
        return given() * up / down;
      };
      inner.push_back({*place, first, *length});
    }
    return inner;
  }

  Builder &builder;
  Substitute substitute;
  llvm::DenseMap<Value, std::map<std::string, Tensor>> known;
};

} // namespace

Tensor atPositions(Builder &builder, Value value, ArrayRef<Stretch> stretches,
                   Substitute substitute) {
  return Repositioner(builder, substitute).at(value, stretches);
}

} // namespace benday::edges
