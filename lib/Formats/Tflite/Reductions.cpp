// Operators that combine or rank the elements along axes.

#include "Call.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::formats::tflite {

static Tensor reduceListedAxes(Call &call, std::string_view type, const Tensor &x) {
  std::set<std::int64_t> axes;
  for (std::int64_t axis : call.ints(1))
    if (x.rank() > 0)
      axes.insert(x.axis(axis));
  // ONNX Runtime lacks the narrower integers.
  Tensor wide = x.dtype == DType::Int16 ? atLeast32Bits(x) : x;
  return cast(reduce(type, wide, {axes.begin(), axes.end()}, call.options.flag("keep_dims")),
              x.dtype);
}

static Tensor cumulativeSum(Call &call) {
  Tensor x = call.number(0);
  Tensor axis = scalar(call.graph, static_cast<double>(x.axis(call.integer(1))), DType::Int64);
  return node("CumSum", {x, axis}, x.shape,
              {{"exclusive", std::int64_t{call.options.flag("exclusive")}},
               {"reverse", std::int64_t{call.options.flag("reverse")}}});
}

static Tensors topK(Call &call) {
  Size count = call.knownInts(1) ? call.integer(1) : kOpen;
  if (count.isFixed() && count.fixed() < 0)
    refuseDamage(text("it asks for ", count, " elements"));
  auto [values, places] = largest(call.input(0), call.index(1), count);
  return {values, cast(places, call.output(1).dtype())};
}

/// Combines the rows of input 0 that have the same number in input 1. A negative one drops its row.
static Tensor segments(Call &call, const std::string &reduction, double start, const Tensor &count,
                       const Size &size) {
  Tensor x = call.input(0), ids = call.indices(1);
  x = regroup(x, 0, ids.rank(), {-1});
  ids = regroup(ids, 0, ids.rank(), {-1});
  Sizes shape = x.shape;
  shape.front() = size + 1;
  Tensor sizes = concat({unsqueeze(count + 1, {0}), sizesOf(x, 1, x.rank())}, 0);
  Tensor empty = node("Expand", {scalar(call.graph, start, x.dtype), sizes}, shape);
  Tensor rows = unsqueeze(map("Max", {ids + 1, 0}), {1});
  return slice(node("ScatterND", {empty, rows, x}, shape, {{"reduction", reduction}}), 0, 1, {});
}

static Tensor unsortedSegments(const std::string &reduction, Call &call) {
  DType dtype = call.declared(0).dtype();
  constexpr double kLargest = std::numeric_limits<float>::max();
  auto [least, most] = isFloat(dtype) ? std::pair(-kLargest, kLargest) : rangeOf(dtype);
  double start = reduction == "max" ? least : reduction == "min" ? most : reduction == "mul";
  return segments(call, reduction, start, call.index(2),
                  call.knownInts(2) ? std::max<std::int64_t>(call.integer(2), 0) : kOpen);
}

static Tensor segmentSum(Call &call) {
  std::optional<Ints> known = call.knownInts(1);
  return segments(call, "add", 0, pick(call.indices(1), 0, -1) + 1,
                  known && !known->empty() ? std::max<std::int64_t>(known->back() + 1, 0) : kOpen);
}

void addReductionOperators(OperatorTable &ops) {
  for (auto [type, onnxType] :
       {std::pair("MEAN", "ReduceMean"), {"SUM", "ReduceSum"}, {"REDUCE_PROD", "ReduceProd"}})
    ops.add(type, [=](Call &call) { return reduceListedAxes(call, onnxType, call.number(0)); });
  for (auto [type, onnxType] : {std::pair("REDUCE_MAX", "ReduceMax"),
                                {"REDUCE_MIN", "ReduceMin"},
                                {"REDUCE_ANY", "ReduceMax"},
                                {"REDUCE_ALL", "ReduceMin"}})
    ops.add(type, [=](Call &call) { return reduceListedAxes(call, onnxType, call.input(0)); });
  for (auto [type, onnxType] : {std::pair("ARG_MAX", "ArgMax"), {"ARG_MIN", "ArgMin"}})
    ops.add(type, [=](Call &call) {
      return cast(placeOfExtreme(onnxType, call.input(0), call.integer(1)), call.output().dtype());
    });
  ops.add("CUMSUM", cumulativeSum);
  ops.add("TOPK_V2", topK);
  ops.add("SEGMENT_SUM", segmentSum);
  for (auto [type, reduction] :
       {std::pair("SUM", "add"), {"PROD", "mul"}, {"MAX", "max"}, {"MIN", "min"}})
    ops.add(text("UNSORTED_SEGMENT_", type), std::bind_front(unsortedSegments, reduction));
}

} // namespace benday::formats::tflite
