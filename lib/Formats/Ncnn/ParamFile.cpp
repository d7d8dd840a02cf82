#include "ParamFile.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

namespace benday::formats::ncnn {

using llvm::StringRef;

/// An array in the older spelling has this less its id as its key, and starts with its length.
constexpr int kArrayKey = -23300;
constexpr int kIdCount = 32;

namespace {

/// Words between white space. As in ncnn, the end of a line means no more than a space.
class Words {
public:
  explicit Words(StringRef contents) : rest(contents) {}

  /// Empty at the end. A quoted value may hold spaces.
  StringRef peek() const {
    StringRef start = rest.ltrim();
    StringRef word = start.take_until(llvm::isSpace);
    std::size_t quote = word.find("=\"");
    if (quote == StringRef::npos || word.drop_front(quote + 2).contains('"'))
      return word;
    std::size_t end = start.find_first_of("\"\n", quote + 2);
    return end == StringRef::npos || start[end] == '\n' ? word : start.take_front(end + 1);
  }

  StringRef next(const char *what) {
    StringRef word = peek();
    if (word.empty())
      refuse("the file ends before ", what, "; it is cut off, so export or copy the model again");
    rest = rest.ltrim().drop_front(word.size());
    return word;
  }

  unsigned count(const char *what) {
    StringRef word = next(what);
    unsigned value = 0;
    if (word.getAsInteger(10, value))
      refuse(what, " is \"", word.str(), "\"; it should be a whole number");
    return value;
  }

private:
  StringRef rest;
};

} // namespace

std::string LayerText::description() const { return text("layer \"", name, "\" (", type, ")"); }

static Parameter parseValue(StringRef value) {
  if (value.size() > 1 && value.starts_with("\"") && value.ends_with("\""))
    return {.spelling = value.drop_front().drop_back().str(), .isString = true};
  Parameter parameter{.spelling = value.str()};
  value.consume_back(",");
  for (StringRef element : llvm::split(value, ','))
    if (element.getAsDouble(parameter.numbers.emplace_back()))
      return {.spelling = parameter.spelling, .isString = true};
  return parameter;
}

static void parseParameter(StringRef word, LayerText &layer) {
  auto [key, value] = word.split('=');
  int id = 0;
  bool isMalformed = key.getAsInteger(10, id) || value.empty();
  Parameter parameter = parseValue(value);
  if (id <= kArrayKey) {
    id = kArrayKey - id;
    std::vector<double> &numbers = parameter.numbers;
    if (numbers.empty() || numbers.front() != static_cast<double>(numbers.size() - 1))
      refuse("the array \"", word.str(), "\" should hold its length and then that many numbers, ",
             "with a point before any decimals");
    numbers.erase(numbers.begin());
  }
  if (isMalformed || id < 0 || id >= kIdCount)
    refuse("\"", word.str(), "\" is no parameter; write ID=VALUE, with an id below ", kIdCount);
  layer.parameters[id] = std::move(parameter);
}

static LayerText parseLayer(Words &words) {
  LayerText layer;
  layer.type = words.next("a layer's type");
  layer.name = words.next("a layer's name");
  atPlace(layer.description(), [&] {
    unsigned inputs = words.count("the count of inputs");
    unsigned outputs = words.count("the count of outputs");
    while (layer.inputs.size() < inputs)
      layer.inputs.emplace_back(words.next("an input's name"));
    while (layer.outputs.size() < outputs)
      layer.outputs.emplace_back(words.next("an output's name"));
    while (words.peek().contains('='))
      parseParameter(words.next("a parameter"), layer);
  });
  return layer;
}

std::vector<LayerText> parseParamFile(std::string_view contents) {
  StringRef source = contents;
  source.consume_front("\xEF\xBB\xBF");
  Words words(source);
  if (words.peek() != "7767517")
    refuse("the file does not start with 7767517, so it is not an ncnn .param file; give the "
           "text file that lists the layers, in UTF-8");
  words.next("its first number");
  unsigned layerCount = words.count("the count of layers");
  words.count("the count of blobs"); // It only sizes a table in ncnn, and is often too high.

  std::vector<LayerText> layers;
  while (!words.peek().empty())
    layers.push_back(parseLayer(words));
  if (layers.size() != layerCount)
    refuse("the file announces ", layerCount, " layers but holds ", layers.size(),
           "; correct the count, or copy the model again if it is cut off");
  return layers;
}

} // namespace benday::formats::ncnn
