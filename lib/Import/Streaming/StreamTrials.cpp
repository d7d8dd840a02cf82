// An axis of one step cannot be told from the other axes of size 1, and hides what mixes the steps.
// So where the file leaves axes open, the stream is planned on a trial import with longer ones.

#include "Streaming.h"

namespace benday::importing {

using Shapes = std::map<std::string, Sizes>;

/// A multiple of the real size, so that it suits the same strides. Any would suit an empty chunk.
static int64_t trialSize(int64_t size) {
  constexpr int64_t kManyDivisors = int64_t{256} * 9 * 5 * 7;
  return size == 0 ? kManyDivisors : 4 * size;
}

/// Not every axis that a file leaves open can really have another size. So these lengthen all that
/// may be time, and then each by itself.
static SmallVector<Shapes> trialShapes(ArrayRef<SmallVector<InputAxis>> inputs) {
  SmallVector<Shapes> trials;
  auto addTrial = [&](llvm::function_ref<bool(const InputAxis &)> isChosen) {
    Shapes shapes;
    bool differs = false;
    for (const auto &axes : inputs)
      for (const InputAxis &axis : axes) {
        bool grows = axis.isOpen && axis.size.isFixed() && isChosen(axis);
        shapes[axis.input].push_back(grows ? trialSize(axis.size.fixed()) : axis.size);
        differs |= grows;
      }
    if (differs && !llvm::is_contained(trials, shapes))
      trials.push_back(std::move(shapes));
  };
  auto mayBeTime = [](const InputAxis &axis) { return axis.hint != InputAxis::Hint::NotTime; };
  addTrial(mayBeTime);
  for (const auto &axes : inputs)
    for (const InputAxis &one : llvm::reverse(axes))
      if (mayBeTime(one))
        addTrial([&](const InputAxis &axis) {
          return one.name.empty() ? axis.name.empty() && axis.axis == one.axis
                                  : axis.name == one.name;
        });
  // A name may mislead: a recurrent layer that runs along "batch" makes that time.
  addTrial([](const InputAxis &) { return true; });
  return trials;
}

ImportedGraph importStream(const ModelFile &model, const ImportOptions &options,
                           mlir::MLIRContext &context) {
  const ModelFile &declared = options.declared ? *options.declared : model;
  SmallVector<SmallVector<InputAxis>> inputs = inputAxesOf(declared, model, options);
  std::optional<StreamPlan> plan;
  bool isImported = false;
  auto makePlan = [&](GraphImporter &importer, ArrayRef<Value> outputs) {
    isImported = true;
    plan = planStream({importer.function().front(), importer.state.loops, inputs, options.hasLoss},
                      outputs);
  };

  for (Shapes &shapes : trialShapes(inputs)) {
    ImportOptions trial = options;
    shapes.merge(trial.shapes);
    trial.shapes = shapes;
    for (const auto &[name, array] : options.constants)
      shapes[name] = array.shape;
    try {
      GraphImporter(declared.withShapes(shapes), trial, context).run(makePlan);
      break;
    } catch (const Error &) {
      if (isImported)
        throw;
    }
  }
  return GraphImporter(model, options, context)
      .run([&](GraphImporter &importer, ArrayRef<Value> outputs) {
        if (!plan)
          makePlan(importer, outputs);
        carryHistories(importer, *plan);
      });
}

} // namespace benday::importing
