#include "InputShapes.h"

#include "benday/Driver/Options.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::api {

void fixInputShapes(const ModelFile &file, CompileOptions &options) {
  spreadSymbols(file, options);
  std::map<std::string, Size> named;
  auto learnNames = [&](const std::string &input, const Sizes &shape) {
    std::vector<std::string> names = file.axisNames(input);
    for (auto [name, size] : llvm::zip(names, shape))
      if (!name.empty() && size != kOpen)
        named.try_emplace(name, size);
  };
  for (const auto &[input, shape] : options.shapes)
    learnNames(input, shape);

  std::vector<TensorInfo> open = file.inputs();
  for (TensorInfo &input : open)
    if (options.shapes.contains(input.name))
      input.shape = options.shapes[input.name];
  std::erase_if(open, [&](const TensorInfo &input) {
    return (options.shapes.contains(input.name) && !llvm::is_contained(input.shape, kOpen)) ||
           options.constants.contains(input.name);
  });
  // ncnn's tensors have no batch axis.
  for (TensorInfo &input : open)
    if (!file.awaitsShapes() && !input.shape.empty() && input.shape.front() == kOpen) {
      learnNames(input.name, {1});
      input.shape.front() = 1;
    }
  for (TensorInfo &input : open) {
    std::vector<std::string> names = file.axisNames(input.name);
    for (auto [name, size] : llvm::zip(names, input.shape))
      if (size == kOpen && named.contains(name))
        size = named[name];
    if (file.lacksRank(input.name) || llvm::is_contained(input.shape, kOpen))
      refuse(file.label(), ": the file leaves the shape of input \"", input.name, "\" open",
             input.shape.empty() ? "" : " as " + toString(input.shape),
             "; give it with setInputShape");
    options.shapes[input.name] = input.shape;
  }
}

} // namespace benday::api
