#include "CarriedStates.h"

#include "Axes.h"

#include "benday/Support/Error.h"

namespace benday::edges {

std::pair<Tensor, Tensor> CarriedStates::add(const std::string &name, const Sizes &shape,
                                             Tensor initial) {
  Builder &builder = initial.builder();
  shape.fixed("carrying state between calls");
  if (mlir::TypedAttr splat = splatOf(initial.value())) {
    Tensor state = declare(builder, name, shape, splat);
    return {state, state};
  }
  if (!followsFromConstants(initial.value()))
    refuseFor(Need::WholeSequences, describeNode(builder.getLoc()),
              ": its initial state comes from an input of the graph; name "
              "that input with carry={output: input} or --carry");
  // It may be trained, so it is read where it is until the stream has started.
  Tensor started =
      declare(builder, name + "/started", {}, builder.getZeroAttr(builder.getI1Type()));
  store(started, fullLike(started, 1));
  Tensor state = declare(builder, name, shape, builder.getZeroAttr(elementTypeOf(initial.value())));
  return {state, select(started, state, initial)};
}

Tensor CarriedStates::declare(Builder &builder, const std::string &name, const Sizes &shape,
                              mlir::TypedAttr filler) {
  // ONNX does not ask that the names of nodes differ.
  int64_t count = ++namesakes[name];
  auto state = builder.create<StateOp>(tensorType(shape, filler.getType()),
                                       count == 1 ? name : text(name, count), Role::Carried);
  if (filler != builder.getZeroAttr(filler.getType()))
    state.setFillerAttr(filler);
  return {builder, state};
}

void CarriedStates::store(Tensor state, Tensor next) {
  Builder(state.builder().getLoc(), function.front().getTerminator())
      .create<UpdateOp>(state.value(), cast(next, state.dtype()).value());
}

} // namespace benday::edges
