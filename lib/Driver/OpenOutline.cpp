#include "benday/Driver/OpenOutline.h"

#include "benday/Driver/Options.h"
#include "benday/Support/Error.h"

namespace benday {

Outline outlineWithOpenAxes(const ModelFile &model, CompileOptions options) {
  constexpr std::int64_t kUsual = 64;
  spreadSymbols(model, options);
  changeAxes(model, options,
             [](const std::string &input, std::size_t axis, const std::string &name, Size &size) {
               if (size.isOpen())
                 size = Size(Symbol{.name = name.empty() ? text(input, "_", axis) : name,
                                    .bound = Symbol::kNoBound,
                                    .usual = kUsual});
             });
  return outline(model, options);
}

} // namespace benday
