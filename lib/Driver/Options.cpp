#include "benday/Driver/Options.h"

#include "benday/Autodiff/Training.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace benday {

void setShape(CompileOptions &options, const std::string &input,
              const std::vector<std::string> &axes) {
  Sizes shape;
  std::vector<std::string> names(axes.size());
  for (const std::string &axis : axes) {
    auto [name, bound] = llvm::StringRef(axis).trim().split(':');
    std::int64_t size = 0;
    if (!llvm::is_contained(axis, ':') && llvm::to_integer(name, size, 10) && size >= -1) {
      shape.push_back(size == -1 ? kOpen : size);
      continue;
    }
    if (name.empty() || !llvm::to_integer(bound, size, 10) || size < 1)
      refuse("the shape of \"", input, "\" has the axis \"", axis,
             "\"; give a size, or a name and a bound such as steps:512");
    names[shape.size()] = name;
    shape.emplace_back(Symbol{name.str(), size});
  }
  options.shapes[input] = std::move(shape);
  if (std::vector<Symbol> all = symbolsOf(options); all.size() > 1)
    refuse("the shapes have the axes \"", all[0].name, ":", all[0].bound, "\" and \"", all[1].name,
           ":", all[1].bound,
           "\", but there is only one run-time extent; repeat one of them, or "
           "give a fixed size");
  options.axisNames[input] = std::move(names);
}

std::vector<Symbol> symbolsOf(const CompileOptions &options) {
  std::vector<Symbol> symbols;
  for (const Sizes &shape : llvm::make_second_range(options.shapes))
    for (const Size &size : shape)
      size.addSymbolsTo(symbols);
  return symbols;
}

ModelFile shapedFor(const ModelFile &model, const CompileOptions &options) {
  std::map<std::string, Sizes> shapes = options.shapes;
  for (const auto &[name, array] : options.constants)
    shapes[name] = array.shape;
  return model.withShapes(shapes);
}

void refuseForLackOfWeights(const WeightChoice &choice) {
  std::vector<std::string> left = choice.left();
  if (left.empty())
    refuse("there is nothing to train: the loss depends on no weight that is not frozen; freeze "
           "less, or name tensors with train= or --train");
  refuse("there is nothing to train, since \"", llvm::join(left, "\", \""),
         "\" seem to be constants and not weights; name those to train with train= or --train");
}

WeightChoice weightChoiceFor(const ModelFile &model, const CompileOptions &options) {
  std::string loss = options.loss;
  if (isBuiltInLoss(loss) && !options.outputs.empty())
    loss = options.outputs.front();
  else if (isBuiltInLoss(loss) && !model.outputs().empty())
    loss = model.outputs().front().name;
  WeightChoice choice = chooseWeights(model, loss, options.train, options.freeze);
  // What the optimizer has settings for is meant to be trained.
  std::vector<std::string> named = options.optimizer->namedWeights();
  for (const std::string &name : named)
    if (std::erase(choice.held, name) + std::erase(choice.doubtful, name) != 0)
      choice.trained.push_back(name);
  // The importer words the refusal of a loss that does not exist.
  if (options.train && choice.trained.empty() && model.tensorNames().contains(loss))
    refuseForLackOfWeights(choice);
  return choice;
}

std::vector<std::string> trainingWarnings(const ModelFile &model, const CompileOptions &options) {
  return atPlace(model.label(),
                 [&] { return warningsAbout(model, weightChoiceFor(model, options)); });
}

std::vector<std::string> outputsBesideLoss(const ModelFile &model, const CompileOptions &options) {
  std::vector<std::string> names = options.outputs;
  if (names.empty())
    for (const TensorInfo &output : model.outputs())
      names.push_back(output.name);
  auto isPrediction = [&](const std::string &name) {
    return name != options.loss && !options.carry.contains(name);
  };
  if (llvm::any_of(names, isPrediction))
    std::erase(names, options.loss);
  return names;
}

std::set<std::string> inputsOfLossAlone(const ModelFile &model, const CompileOptions &options) {
  if (!options.onlyPredicts || isBuiltInLoss(options.loss) || model.awaitsShapes())
    return {};
  std::vector<std::string> wanted = outputsBesideLoss(model, options);
  llvm::append_range(wanted, llvm::make_first_range(options.carry));
  std::set<std::string> idle = inputsNotNeededFor(model, wanted);
  for (const std::string &input : llvm::make_second_range(options.carry))
    idle.erase(input);
  return idle;
}

} // namespace benday
