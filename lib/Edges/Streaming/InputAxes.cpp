#include "benday/Edges/InputAxes.h"

#include "benday/Support/Error.h"

#include "llvm/Support/Regex.h"

namespace benday {

using Hint = InputAxis::Hint;

bool InputAxis::isNamedLike(const InputAxis &other) const {
  return (!name.empty() && name == other.name) ||
         (!givenName.empty() && givenName == other.givenName);
}

std::string InputAxis::describe() const {
  return hint() == Hint::Fixed || hint() == Hint::Unnamed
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

Hint InputAxis::hint() const {
  if (Hint meant = hintOfName(givenName, input); meant == Hint::Time || meant == Hint::NotTime)
    return meant;
  return isOpen ? hintOfName(name, input) : Hint::Fixed;
}

constexpr llvm::StringLiteral kAxesAttr = "benday.axes";

void describeAxes(mlir::func::FuncOp function, const InputAxes &inputs) {
  mlir::Builder builder(function);
  auto describe = [&](const InputAxis &axis) -> mlir::Attribute {
    return builder.getDictionaryAttr({{"name", builder.getStringAttr(axis.name)},
                                      {"given", builder.getStringAttr(axis.givenName)},
                                      {"open", builder.getBoolAttr(axis.isOpen)},
                                      {"size", SizesAttr::get(builder.getContext(), axis.size)}});
  };
  for (auto [index, axes] : llvm::enumerate(inputs))
    function.setArgAttr(index, kAxesAttr,
                        builder.getArrayAttr(llvm::map_to_vector(axes, describe)));
}

InputAxes axesOf(mlir::func::FuncOp function) {
  auto textOf = [](mlir::Attribute attribute) {
    auto string = mlir::dyn_cast_or_null<mlir::StringAttr>(attribute);
    return string ? string.str() : "";
  };
  InputAxes inputs;
  for (auto [index, input] : llvm::enumerate(function.getArguments())) {
    auto described = function.getArgAttrOfType<mlir::ArrayAttr>(index, kAxesAttr);
    inputs.emplace_back();
    for (auto [axis, size] : llvm::enumerate(shapeOf(input))) {
      mlir::NamedAttrList fields(described && axis < described.size()
                                     ? mlir::dyn_cast<mlir::DictionaryAttr>(described[axis])
                                     : nullptr);
      auto real = mlir::dyn_cast_or_null<SizesAttr>(fields.get("size"));
      inputs.back().push_back(
          {textOf(function.getArgAttr(index, kNameAttr)), static_cast<int64_t>(axis),
           textOf(fields.get("name")), textOf(fields.get("given")),
           fields.get("open") == mlir::BoolAttr::get(function.getContext(), true),
           real ? real.getSizes().front() : size});
    }
  }
  return inputs;
}

void forgetAxes(mlir::func::FuncOp function) {
  for (unsigned index : llvm::seq(function.getNumArguments()))
    function.removeArgAttr(index, kAxesAttr);
}

} // namespace benday
