#include "benday/Driver/Options.h"

#include "benday/Edges/Passes.h"
#include "benday/Formats/UnreadLayers.h"

#include "benday/Autodiff/Training.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace benday {

static void requireOneBoundEach(const CompileOptions &options) {
  std::map<std::string, std::int64_t> bounds = options.bounds;
  for (const Symbol &symbol : symbolsOf(options))
    if (std::int64_t other = bounds.try_emplace(symbol.name, symbol.bound).first->second;
        other != symbol.bound)
      refuse("the size \"", symbol.name, "\" has the bounds ", other, " and ", symbol.bound,
             "; one name is one size, so give it one bound");
}

void setBound(CompileOptions &options, const std::string &name, std::int64_t bound) {
  if (bound < 1 || bound >= Symbol::kNoBound)
    refuse("the bound of \"", name, "\" is ", bound, "; give a number from 1 to ",
           Symbol::kNoBound - 1);
  options.bounds[name] = bound;
  requireOneBoundEach(options);
}

void setPrecision(CompileOptions &options, const std::string &name) {
  if (name != "float32" && name != "bfloat16")
    refuse("there is no precision \"", name, "\"; choose float32 or bfloat16");
  options.roundsProducts = name == "bfloat16";
}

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
    if (name.empty() || !llvm::to_integer(bound, size, 10) || size < 1 || size >= Symbol::kNoBound)
      refuse("the shape of \"", input, "\" has the axis \"", axis,
             "\"; give a size, or a name and a bound such as steps:512");
    names[shape.size()] = name;
    shape.emplace_back(Symbol{name.str(), size});
  }
  options.shapes[input] = std::move(shape);
  requireOneBoundEach(options);
  options.axisNames[input] = std::move(names);
}

std::vector<Symbol> symbolsOf(const CompileOptions &options) {
  std::vector<Symbol> symbols;
  for (const Sizes &shape : llvm::make_second_range(options.shapes))
    for (const Size &size : shape)
      size.addSymbolsTo(symbols);
  return symbols;
}

void changeAxes(const ModelFile &model, CompileOptions &options, AxisChange change) {
  for (const TensorInfo &input : model.inputs()) {
    if (options.constants.contains(input.name))
      continue;
    const Sizes before =
        options.shapes.contains(input.name) ? options.shapes[input.name] : input.shape;
    Sizes shape = before;
    std::vector<std::string> names = model.axisNames(input.name);
    names.resize(shape.size());
    for (auto [axis, name, size] : llvm::enumerate(names, shape))
      change(input.name, axis, name, size);
    if (shape != before)
      options.shapes[input.name] = shape;
  }
}

void spreadSymbols(const ModelFile &model, CompileOptions &options) {
  std::map<std::string, Size> named;
  std::set<std::string> known;
  if (options.carryAll)
    known.insert(kPastSteps);
  changeAxes(model, options, [&](auto &, auto, const std::string &name, Size &size) {
    if (size.asSymbol())
      known.insert(size.asSymbol()->name);
    if (!name.empty())
      known.insert(name);
    if (size.asSymbol() && !name.empty())
      named.try_emplace(name, size);
  });
  for (const auto &[name, bound] : options.bounds) {
    if (!known.contains(name) && !model.computes(name) &&
        !model.computes(llvm::StringRef(name).rsplit('#').first.str()))
      refuse(model.label(), ": there is no size \"", name, "\" to bound; the named axes are ",
             known.empty() ? "none" : '"' + llvm::join(known, "\", \"") + '"');
    named.try_emplace(name, Symbol{name, bound});
  }
  changeAxes(model, options, [&](auto &, auto, const std::string &name, Size &size) {
    if (size.isOpen() && !name.empty() && named.contains(name))
      size = named[name];
  });
}

CompileOptions withSizesResolved(const ModelFile &model, CompileOptions options) {
  spreadSymbols(model, options);
  if (options.carry.empty())
    return options;
  auto isCarried = [&](const std::string &input) {
    return llvm::is_contained(llvm::make_second_range(options.carry), input);
  };
  std::set<std::string> givenNames;
  std::vector<Symbol> givenSymbols;
  changeAxes(model, options,
             [&](const std::string &input, auto, const std::string &name, Size &size) {
               if (!name.empty() && (!isCarried(input) || size.isFixed()))
                 givenNames.insert(name);
               if (!isCarried(input))
                 size.addSymbolsTo(givenSymbols);
             });
  changeAxes(model, options,
             [&](const std::string &input, std::size_t axis, const std::string &name, Size &size) {
               constexpr std::int64_t kUsualLength = 256;
               const Symbol *own = size.asSymbol();
               if (!isCarried(input) || (own ? llvm::is_contained(givenSymbols, *own)
                                             : !size.isOpen() || givenNames.contains(name)))
                 return;
               Symbol symbol =
                   own ? *own
                       : Symbol{name.empty() ? text(input, "_", axis) : name, Symbol::kNoBound};
               size = Size(Symbol{symbol.name, symbol.bound, Symbol::Source::Data,
                                  symbol.bound > kUsualLength ? kUsualLength : 0});
             });
  return options;
}

CompileOptions withTrialSizes(const ModelFile &model, const CompileOptions &options,
                              const Size &trialSize) {
  CompileOptions trial = options;
  for (const TensorInfo &input : model.inputs()) {
    if (model.lacksRank(input.name) || options.constants.contains(input.name))
      continue;
    Sizes &shape = trial.shapes.try_emplace(input.name, input.shape).first->second;
    for (auto [size, declared] : llvm::zip(shape, input.shape))
      if (declared == kOpen && (!size.isFixed() || size.fixed() <= 1))
        size = trialSize;
  }
  return trial;
}

ModelFile shapedFor(const ModelFile &model, const CompileOptions &options) {
  std::map<std::string, Sizes> shapes = options.shapes;
  for (const auto &[name, array] : options.constants)
    shapes[name] = array.shape;
  // No shape would help with these.
  atPlace(model.label(), [&] { requireLayersRead(model, options.outputs); });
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
  if (!options.predictsLoss && llvm::any_of(names, isPrediction))
    std::erase(names, options.loss);
  return names;
}

std::set<std::string> inputsOfLossAlone(const ModelFile &model, const CompileOptions &options) {
  if (!options.onlyPredicts || options.predictsLoss || isBuiltInLoss(options.loss) ||
      model.awaitsShapes())
    return {};
  std::vector<std::string> wanted = outputsBesideLoss(model, options);
  llvm::append_range(wanted, llvm::make_first_range(options.carry));
  std::set<std::string> idle = inputsNotNeededFor(model, wanted);
  for (const std::string &input : llvm::make_second_range(options.carry))
    idle.erase(input);
  return idle;
}

} // namespace benday
