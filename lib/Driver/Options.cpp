#include "benday/Driver/Options.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace benday {

void setShape(CompileOptions &options, const std::string &input,
              const std::vector<std::string> &axes) {
  Shape shape;
  for (const std::string &axis : axes) {
    auto [name, bound] = llvm::StringRef(axis).trim().split(':');
    std::int64_t size = 0;
    if (!llvm::is_contained(axis, ':') && llvm::to_integer(name, size, 10) && size >= kOpen) {
      shape.push_back(size);
      continue;
    }
    if (name.empty() || !llvm::to_integer(bound, size, 10) || size < 1)
      refuse("the shape of \"", input, "\" has the axis \"", axis,
             "\"; give a size, or a name and a bound such as steps:512");
    if (options.extent && (options.extent->name != name || options.extent->bound != size))
      refuse("the shape of \"", input, "\" has the axis \"", axis, "\", but \"",
             options.extent->name, ":", options.extent->bound,
             "\" is already the one run-time extent; repeat that, or give a fixed size");
    options.extent = {name.str(), size};
    shape.push_back(kExtent);
  }
  options.shapes[input] = std::move(shape);
}

ModelFile shapedFor(const ModelFile &model, const CompileOptions &options) {
  std::map<std::string, Shape> shapes = options.shapes;
  for (const auto &[name, array] : options.constants)
    shapes[name] = array.shape;
  return model.withShapes(shapes);
}

} // namespace benday
