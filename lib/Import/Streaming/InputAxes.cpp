#include "InputAxes.h"

#include "../GraphAnalysis.h"

#include "llvm/Support/Regex.h"

namespace benday::importing {

using Hint = InputAxis::Hint;

bool InputAxis::isNamedLike(const InputAxis &other) const {
  return (!name.empty() && name == other.name) ||
         (!givenName.empty() && givenName == other.givenName);
}

std::string InputAxis::describe() const {
  return hint == Hint::Fixed || hint == Hint::Unnamed
             ? text("axis ", axis, " of \"", input, "\"")
             : text("the axis \"", givenName.empty() ? name : givenName, "\" of \"", input, "\"");
}

static Hint hintOfName(llvm::StringRef name, const std::string &input) {
  auto matches = [&](const char *pattern) {
    return llvm::Regex(pattern, llvm::Regex::IgnoreCase).match(name);
  };
  // Keras and PyTorch name an axis after its input, as in "sequence_2" and "x_dynamic_axes_1".
  if (name.starts_with(input + "_") && llvm::isDigit(name.back()))
    return Hint::Unnamed;
  if (matches("^(b|n|bs|c|f)$|batch|rows|streams|sequences|examples|items|envs|freq|bins|bands|"
              "mels|channel|feature"))
    return Hint::NotTime;
  if (matches("^(t|l)$|time|step|frame|seq|len"))
    return Hint::Time;
  return matches("^(none|\\?)?$|[0-9]$") ? Hint::Unnamed : Hint::Named;
}

SmallVector<SmallVector<InputAxis>> inputAxesOf(const ModelFile &declared, const ModelFile &shaped,
                                                const ImportOptions &options) {
  llvm::StringMap<Sizes> shapes;
  for (const TensorInfo &input : declared.inputs())
    shapes[input.name] = input.shape;
  SmallVector<SmallVector<InputAxis>> inputs;
  for (const TensorInfo &input : resolveInputs(shaped, options)) {
    SmallVector<InputAxis> &axes = inputs.emplace_back();
    std::vector<std::string> names = declared.axisNames(input.name);
    Sizes &fileShape = shapes[input.name];
    names.resize(input.shape.size());
    fileShape.resize(input.shape.size(), kOpen);
    std::vector<std::string> given;
    if (options.axisNames.contains(input.name))
      given = options.axisNames.at(input.name);
    given.resize(input.shape.size());
    for (auto [axis, size, fileSize, name, own] :
         llvm::enumerate(input.shape, fileShape, names, given)) {
      bool isOpen = fileSize == kOpen;
      Hint hint = isOpen ? hintOfName(name, input.name) : Hint::Fixed;
      if (Hint meant = hintOfName(own, input.name); meant == Hint::Time || meant == Hint::NotTime)
        hint = meant;
      axes.push_back({input.name, static_cast<int64_t>(axis), name, own, hint, isOpen, size});
    }
  }
  return inputs;
}

} // namespace benday::importing
