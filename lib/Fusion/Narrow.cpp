#include "Narrow.h"

#include "benday/Support/Resources.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace benday::fusion {

static bool isSingle(Tensor parameter) { return product(parameter.shape()) == 1; }

static Tensor withRank(Tensor x, int64_t rank) {
  return reshape(x, join({Sizes(rank - x.rank(), 1), x.shape()}));
}

namespace {

/// How a parameter follows a reshape: it is seen as `seen`, broadcast to `spread`, and then has the
/// shape `result`.
struct Regrouping {
  Sizes seen, spread, result;

  /// Adds a run of axes that goes from the sizes `from` to `to`, and along which the parameter has
  /// the sizes `own`. False if its blocks would not stay blocks.
  ///
  /// The axes from the first to the last along which it changes are taken as one, and then dealt
  /// out to the new axes. From [2, 32] to [64], a scale of [2, 1] becomes one of [2].
  bool add(Sizes own, const Sizes &from, const Sizes &to) {
    seen = join({seen, 1, own});
    auto changes = [](const Size &size) { return size != 1; };
    int64_t first = llvm::find_if(own, changes) - own.begin();
    int64_t last = own.rend() - llvm::find_if(llvm::reverse(own), changes) - 1;
    for (int64_t axis = first; axis < last; ++axis) {
      if (own[axis] != 1 && own[axis] != from[axis])
        return false;
      own[axis] = from[axis];
    }
    Size before = product(from.take_front(first)), count = product(own), copies = 1;
    for (const Size &size : to) {
      if (std::optional<Size> rest = exactQuotient(before, size)) {
        before = *rest;
        result.emplace_back(1);
        continue;
      }
      copies *= before;
      count *= std::exchange(before, 1);
      std::optional<Size> rest = exactQuotient(count, size);
      if (!rest && !exactQuotient(size, count))
        return false;
      result.push_back(rest ? size : count);
      count = rest.value_or(1);
    }
    spread = join({spread, copies, own});
    return true;
  }
};

} // namespace

/// A parameter of values that are reshaped, or null if there is none.
static Tensor reshapeParameter(Tensor parameter, Sizes from, Sizes to) {
  Regrouping regrouping;
  for (Sizes own = parameter.shape(); !from.empty() || !to.empty();) {
    // The shortest runs that hold as many elements, or else all that is left.
    std::pair run{from.size(), to.size()};
    for (size_t i = from.size(); i > 0; --i)
      for (size_t j = to.size(); j > 0; --j)
        if (product(from.take_front(i)) == product(to.take_front(j)))
          run = {i, j};
    auto [i, j] = run;
    if (!regrouping.add(own.take_front(i), from.take_front(i), to.take_front(j)))
      return {};
    std::tie(own, from, to) = std::tuple(own.drop_front(i), from.drop_front(i), to.drop_front(j));
  }
  return reshape(broadcast(reshape(parameter, regrouping.seen), regrouping.spread),
                 regrouping.result);
}

/// The parameter for the result of `view`, from that for its operand. Null if there is none.
static Tensor parameterAfter(Operation *view, Tensor parameter) {
  Sizes from = shapeOf(view->getOperand(0)), to = shapeOf(view->getResult(0));
  if (isSingle(parameter))
    return reshape(parameter, Sizes(to.size(), 1));
  if (llvm::is_contained(from, 0))
    return {};
  return llvm::TypeSwitch<Operation *, Tensor>(view)
      .Case([&](TransposeOp op) { return transpose(parameter, op.getPerm()); })
      .Case([&](BroadcastOp) { return withRank(parameter, std::ssize(to)); })
      .Case([&](ReshapeOp) { return reshapeParameter(parameter, from, to); })
      .Case([&](SliceOp op) {
        for (auto [axis, start, step] : llvm::enumerate(op.getFirsts(), op.getSteps())) {
          Size own = parameter.shape()[axis];
          if (own == 1 || (from[axis] == to[axis] && step == 1))
            continue;
          if (own != from[axis])
            return Tensor();
          parameter = narrow(parameter, static_cast<int64_t>(axis), start, to[axis], step);
        }
        return parameter;
      })
      .Default(Tensor());
}

Tensor withoutRepeats(Tensor x) {
  Operation *op = x.value().getDefiningOp();
  if (mlir::TypedAttr splat = splatOf(x.value())) {
    auto type = tensorType(Sizes(x.rank(), 1), splat.getType());
    return constant(x.builder(), mlir::DenseElementsAttr::get(type, mlir::Attribute(splat)));
  }
  if (!op || !isView(op))
    return x;
  Tensor source = withoutRepeats({x.builder(), op->getOperand(0)});
  if (source.value() == op->getOperand(0) && !mlir::isa<BroadcastOp>(op))
    return x;
  Tensor fewer = parameterAfter(op, source);
  auto broadcasts = [](const Size &own, const Size &size) { return own == 1 || own == size; };
  return fewer && std::ranges::equal(fewer.shape(), x.shape(), broadcasts) ? fewer : x;
}

Tensor repeatTo(Tensor x, const Sizes &shape) {
  Sizes single, repeated;
  for (auto [own, size] : llvm::zip(x.shape(), shape)) {
    single = join({single, own, 1});
    repeated = join({repeated, own, own == size ? 1 : *exactQuotient(size, own)});
  }
  return reshape(broadcast(reshape(x, single), repeated), shape);
}

bool areSame(Tensor a, Tensor b) {
  auto sourceOf = [](Value value) {
    while (auto view = value.getDefiningOp<ReshapeOp>())
      value = view.getInput();
    return value;
  };
  if (mlir::TypedAttr splat = splatOf(a.value()))
    return splat == splatOf(b.value());
  return a.shape() == b.shape() && sourceOf(a.value()) == sourceOf(b.value());
}

std::optional<double> numberIn(Tensor x) {
  mlir::TypedAttr splat = splatOf(x.value());
  if (auto real = mlir::dyn_cast_or_null<mlir::FloatAttr>(splat))
    return real.getValueAsDouble();
  if (!splat)
    return std::nullopt;
  return mlir::cast<mlir::IntegerAttr>(splat).getValue().roundToDouble(infoOf(x.dtype()).kind ==
                                                                       'i');
}

bool Narrow::hasBlocks() const {
  for (Tensor parameter : {scale, zero})
    for (auto [own, size] : llvm::zip(parameter ? parameter.shape() : Sizes(), values.shape()))
      if (own != 1 && own != size)
        return true;
  return false;
}

bool Narrow::isUniformAlong(IntsRef axes) const {
  return llvm::all_of(axes, [&](int64_t axis) {
    return (!scale || scale.size(axis) == 1) && (!zero || zero.size(axis) == 1);
  });
}

Narrow Narrow::withoutBlocks() const {
  return !hasBlocks() ? *this : mapped([&](Tensor each) {
    Sizes shape = values.shape();
    for (auto [own, size] : llvm::zip(each.shape(), shape))
      size = own == 1 ? own : size;
    return each.value() == values.value() ? each : repeatTo(each, shape);
  });
}

Tensor Narrow::centred() const {
  Tensor wide = cast(values, DType::Int32);
  return numberIn(zero) == 0 ? wide : wide - cast(zero, DType::Int32);
}

Tensor Narrow::widened() const {
  return scale ? dequantize(values, scale, zero) : zero ? centred() : cast(values, DType::Float32);
}

Narrow Narrow::mapped(llvm::function_ref<Tensor(Tensor)> view) const {
  return {view(values), scale ? view(scale) : scale, zero ? view(zero) : zero};
}

std::optional<Narrow> Narrow::withParameters(llvm::function_ref<Tensor(Tensor)> change) const {
  Narrow changed = *this;
  for (Tensor *parameter : {&changed.scale, &changed.zero}) {
    if (!*parameter)
      continue;
    *parameter = change(*parameter);
    if (!*parameter)
      return std::nullopt;
  }
  return changed;
}

static std::optional<Narrow> throughView(Operation *view, const Narrow &source) {
  std::optional<Narrow> result =
      source.withParameters([&](Tensor parameter) { return parameterAfter(view, parameter); });
  if (!result)
    return std::nullopt;
  Builder &builder = source.values.builder();
  Value values = source.values.value();
  auto type = tensorType(shapeOf(view->getResult(0)), elementTypeOf(values));
  // The builders cancel these two against their like.
  if (auto permuted = mlir::dyn_cast<TransposeOp>(view))
    result->values = transpose(source.values, permuted.getPerm());
  else if (mlir::isa<ReshapeOp>(view))
    result->values = reshape(source.values, sizesIn(type));
  else
    result->values = {builder, mlir::clone(builder, view, type, values)->getResult(0)};
  return result;
}

static std::optional<Narrow> throughPad(PadOp op, Narrow source) {
  Ints grown = llvm::filter_to_vector<6>(axisRange(0, rankOf(op)), [&](int64_t axis) {
    return shapeOf(op)[axis] != source.values.size(axis);
  });
  if (!source.zero || !isSingle(source.zero) || !source.isUniformAlong(grown) ||
      numberIn({source.values.builder(), op.getValue()}) != 0)
    return std::nullopt;
  source.values = pad(source.values, source.zero, op.getLow(), op.getHigh(), op.getBetween());
  return source;
}

static std::optional<Narrow> throughConcat(Builder &builder, ConcatOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  SmallVector<Narrow> parts;
  for (Tensor input : tensorsOf(builder, op.getInputs())) {
    std::optional<Narrow> part = Narrow::of(input);
    if (!part || !part->isQuantized() || part->hasBlocks() ||
        (!parts.empty() && part->values.dtype() != parts.front().values.dtype()))
      return std::nullopt;
    parts.push_back(*part);
  }
  auto joined = [&](Tensor Narrow::*member) {
    Tensor first = parts.front().*member;
    Sizes shape = setAxes(first.shape(), axis, 1);
    bool isShared = member != &Narrow::values && first.size(axis) == 1;
    for (const Narrow &part : parts) {
      isShared &= areSame(first, part.*member);
      shape = jointShape(shape, setAxes((part.*member).shape(), axis, 1));
    }
    auto whole = [&](const Narrow &part) {
      return broadcast(part.*member, setAxes(shape, axis, part.values.size(axis)));
    };
    return isShared ? first : concat(llvm::map_to_vector(parts, whole), axis);
  };
  return Narrow{joined(&Narrow::values), joined(&Narrow::scale), joined(&Narrow::zero)};
}

static std::optional<Narrow> throughCast(Builder &builder, CastOp op) {
  Tensor source(builder, op.getInput());
  int bits = infoOf(source.dtype()).bits;
  if (elementTypeOf(op).isSignlessInteger(32) && !source.isFloat() && bits > 1 && bits <= 16)
    return Narrow{source, {}, full(builder, source.dtype(), Sizes(source.rank(), 1), 0)};
  bool widens = elementTypeOf(op).isF32() && source.isFloat() && bits <= 16;
  // Where a model's real numbers are float16, quantised ones pass through that type.
  if (std::optional<Narrow> inner = widens || (op.getLazy() && !elementTypeOf(op).isF64())
                                        ? Narrow::of(source)
                                        : std::nullopt;
      inner && inner->isQuantized())
    return inner;
  return widens ? std::optional(Narrow{.values = source}) : std::nullopt;
}

/// Before: cast(values) - broadcast(zero)
static std::optional<Narrow> throughDifference(Builder &builder, SubOp op) {
  auto widening = op.getLhs().getDefiningOp<CastOp>();
  if (!widening || !elementTypeOf(op).isSignlessInteger(32))
    return std::nullopt;
  std::optional<Narrow> source = throughCast(builder, widening);
  if (!source)
    return std::nullopt;
  Tensor zero = withoutRepeats({builder, op.getRhs()});
  source->zero = cast(zero, source->values.dtype());
  // It must have come from the values' type, or be a constant that survives the way there.
  Value origin = zero.value();
  while (isWholeView(origin.getDefiningOp()))
    origin = origin.getDefiningOp()->getOperand(0);
  auto conversion = origin.getDefiningOp<CastOp>();
  auto before = zero.value().getDefiningOp<ConstantOp>();
  auto after = cast(source->zero, DType::Int32).value().getDefiningOp<ConstantOp>();
  bool fits = conversion
                  ? elementTypeOf(conversion.getInput()) == elementTypeOf(widening.getInput())
                  : before && after && before.getValue() == after.getValue();
  return fits ? source : std::nullopt;
}

std::optional<Narrow> Narrow::of(Tensor x) {
  Operation *op = x.value().getDefiningOp();
  Builder &builder = x.builder();
  if (!op)
    return std::nullopt;
  auto source = [&] { return of({builder, op->getOperand(0)}); };
  return llvm::TypeSwitch<Operation *, std::optional<Narrow>>(op)
      .Case([&](DequantizeOp each) {
        Tensors operands = tensorsOf(builder, each.getOperands());
        return Narrow{operands[0], withoutRepeats(operands[1]), withoutRepeats(operands[2])};
      })
      .Case([&](CastOp each) { return throughCast(builder, each); })
      .Case([&](SubOp each) { return throughDifference(builder, each); })
      .Case([&](ConcatOp each) { return throughConcat(builder, each); })
      .Case([&](PadOp each) {
        std::optional<Narrow> inner = source();
        return inner ? throughPad(each, *inner) : inner;
      })
      .Case<ReshapeOp, TransposeOp, BroadcastOp, SliceOp, SubsampleOp>([&](auto) {
        std::optional<Narrow> inner = source();
        return inner ? throughView(op, *inner) : inner;
      })
      .Default(std::optional<Narrow>());
}

void replaceEachOp(Operation *function,
                   llvm::function_ref<Tensor(Builder &, Operation *)> rewrite) {
  SmallVector<Operation *> ops;
  function->walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops) {
    Builder builder(op->getLoc(), op);
    if (Tensor result = rewrite(builder, op)) {
      requireRoom("planning");
      // The op stays for --benday-prune, so that no new value gets the address of an analysed one.
      op->getResult(0).replaceAllUsesWith(
          castLazily(result, dtypeOf(elementTypeOf(op->getResult(0)))).value());
    }
  }
}

} // namespace benday::fusion
