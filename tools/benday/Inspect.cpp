#include "Inspect.h"

#include "benday/Driver/OpenOutline.h"
#include "benday/Driver/Options.h"
#include "benday/Object/Header.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace benday {

using Rows = std::vector<std::pair<std::string, std::string>>;

static std::string section(const std::string &title, const Rows &rows) {
  std::size_t width = 0;
  for (const auto &row : rows)
    width = std::max(width, row.first.size());
  std::string result = title + ":\n";
  for (const auto &[name, value] : rows)
    result += text("  ", name, std::string(width - name.size() + 2, ' '), value, "\n");
  return result;
}

static std::string tensorSection(const std::string &title, const std::vector<TensorInfo> &tensors,
                                 const PortQuantizations &quantizations) {
  Rows rows;
  for (const TensorInfo &tensor : tensors) {
    rows.emplace_back(tensor.name, describeType(tensor));
    if (auto found = quantizations.find(tensor.name); found != quantizations.end())
      rows.back().second +=
          text(", scale ", found->second.scaleText(), ", zero point ", found->second.zeroPoint);
  }
  return section(title, rows);
}

static std::string withCommas(std::int64_t count) { return llvm::formatv("{0:N}", count); }

std::string inspect(const ModelFile &model, const CompileOptions &options) {
  std::vector<std::string> unsupported = unsupportedOperators(model);
  Outline known{.outputs = model.outputs()};
  std::string costs;
  std::string obstacle;
  try {
    known.inputs = model.inputs();
    if (unsupported.empty()) {
      known = outline(model, options);
      costs = text("FLOPs: ", withCommas(known.flops), " in a call\n");
      CompiledObject object = compile(model, options);
      const Signature &signature = object.signature;
      costs +=
          text("memory: ", withCommas(signature.mostContextBytes()), " bytes in each context, ",
               withCommas(signature.constantBytes), " bytes of constants\n");
      if (std::optional<Footprint> footprint = footprintOf(object.bytes))
        costs += text("flash: ", withCommas(footprint->flashBytes),
                      " bytes\nRAM: ", withCommas(signature.mostContextBytes()),
                      " bytes\nstack: at most ", withCommas(footprint->stackBytes), " bytes\n");
    }
  } catch (const Error &error) {
    obstacle = error.what();
  }
  if (costs.empty() && unsupported.empty())
    if (Outcome open = attempt([&] { return outlineWithOpenAxes(model, options); }))
      known = open.value();

  ModelFile::Census census = model.census();
  Rows operators;
  for (const auto &[name, count] : census.operators)
    operators.emplace_back(name, std::to_string(count));

  PortQuantizations quantizations = quantizationsOf(model);
  std::string report =
      text("model: ", model.label(), ", opset ", census.opset, "\n",
           tensorSection("inputs", known.inputs, quantizations),
           tensorSection("outputs", known.outputs, quantizations), section("operators", operators),
           "weights: ", withCommas(census.weightElements), " in ", census.weightTensors,
           " tensors\n", costs);
  if (!unsupported.empty())
    report += text("unsupported:\n  ", llvm::join(unsupported, "\n  "), "\n");
  if (!obstacle.empty())
    report += text("cannot be compiled as it is:\n  ",
                   llvm::join(llvm::split(obstacle, '\n'), "\n  "), "\n");
  return report;
}

} // namespace benday
