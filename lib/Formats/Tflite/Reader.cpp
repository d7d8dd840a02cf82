#include "Reader.h"

#include "../ForeignFormats.h"
#include "../GraphWriter.h"
#include "Call.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace benday::formats::tflite {

/// The first with integers of 4 and 16 bits in QuantizeLinear and DequantizeLinear.
constexpr int kOpset = 21;

static void requireReal(const FileTensor &port) {
  if (port.isComplex())
    refuse("tensor \"", port.name, "\" is complex, which an input or output cannot be; convert ",
           "the model with its two parts");
}

static Value declareInput(Translation &translation, const FileTensor &input) {
  // A state is carried, even where the file lists it.
  if (input.isVariable)
    return {};
  requireReal(input);
  const std::string &name = translation.nameOf(input);
  std::vector<std::string> axisNames{"batch"};
  while (axisNames.size() < input.shape.size())
    axisNames.push_back(text(name, "_", axisNames.size()));
  translation.graph.input(name, input.dtype(), input.signature, axisNames);
  translation.graph.beginLayer(name);
  translation.publish(input, name, name);
  return Tensor{&translation.graph, name, input.dtype(), input.signature};
}

static void declareOutputs(Translation &translation, const Signature &signature,
                           const Values &results) {
  const Subgraph &main = translation.main;
  std::set<std::int64_t> ports(main.inputs.begin(), main.inputs.end());
  for (const auto &[wanted, index] : signature.outputs) {
    const FileTensor &output = main.tensors[index];
    auto place = llvm::find(main.outputs, index);
    if (place == main.outputs.end())
      refuseDamage(text("its signature returns \"", output.name, "\", which is no output"));
    requireReal(output);
    std::string name = translation.nameOf(output);
    translation.graph.beginLayer(name);
    Tensor y = translation.tensorOf(results[place - main.outputs.begin()]);
    // A constant, a state, an input or an earlier output needs a name of its own.
    if (!ports.insert(index).second || !translation.publicNames.contains(name)) {
      name = translation.claimName(wanted.empty() ? name : wanted);
      translation.publish(output, y.name(), name);
    }
    translation.graph.output(name, y.dtype, y.shape);
  }
}

TranslatedModel translateFile(std::string bytes, const std::string &signatureName) {
  const File file(std::move(bytes));
  Signature signature = file.signature(signatureName);
  GraphWriter graph(kOpset);
  Translation translation(file, signature, graph);
  const Subgraph &main = translation.main;
  if (signature.outputs.empty())
    refuse("the model has no outputs; convert it again");
  if (std::set(main.inputs.begin(), main.inputs.end()).size() != main.inputs.size())
    refuseDamage("a tensor is listed twice among the inputs");
  Values inputs;
  for (std::int64_t index : main.inputs)
    inputs.push_back(declareInput(translation, main.tensors[index]));
  declareOutputs(translation, signature, translation.run(main, inputs));
  translation.variables.finish();

  TranslatedModel model = std::move(graph).finish();
  removeUnusedNodes(*model.proto.mutable_graph(), translation.publicNames);
  return model;
}

static std::optional<Reading> readSignature(const std::string &path, std::string_view extension,
                                            const std::string &signature) {
  if (extension != ".tflite" && extension != ".lite")
    return std::nullopt;
  std::string bytes = readFile(path);
  bool isMarked = llvm::StringRef(bytes).substr(4).starts_with("TFL3");
  if (!isMarked)
    refuseForeignFormat(bytes, path);
  return atPlace(path, [&] {
    if (bytes.empty())
      refuse("the file is empty; convert or copy the model again");
    if (!isMarked)
      refuse("the file lacks the mark TFL3 of a TensorFlow Lite model; convert or copy the model "
             "again");
    return translateFile(std::move(bytes), signature);
  });
}

Reader reader() {
  return {.format = "tflite",
          .read = [](const std::string &path,
                     std::string_view extension) { return readSignature(path, extension, ""); },
          .readSignature = readSignature};
}

} // namespace benday::formats::tflite
