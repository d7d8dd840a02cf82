#include "Layer.h"

#include <cmath>

namespace benday::formats::ncnn {

static bool isInt32(double value) {
  return value == std::trunc(value) && value >= INT32_MIN && value <= INT32_MAX;
}

const Parameter *Layer::find(int id) {
  seen.insert(id);
  auto found = source.parameters.find(id);
  return found == source.parameters.end() ? nullptr : &found->second;
}

void Layer::refuseValue(int id, const std::string &wanted) const {
  auto found = source.parameters.find(id);
  refuse("parameter ", id, " is ",
         found == source.parameters.end() ? "missing" : found->second.spelling, " but should be ",
         wanted);
}

const std::vector<double> &Layer::numbers(int id) {
  static const std::vector<double> none;
  const Parameter *parameter = find(id);
  if (parameter && parameter->isString)
    refuseValue(id, "made of numbers");
  return parameter ? parameter->numbers : none;
}

double Layer::number(int id, double fallback) {
  if (!find(id))
    return fallback;
  if (numbers(id).size() != 1)
    refuseValue(id, "one number, with a point before any decimals");
  return numbers(id).front();
}

std::int64_t Layer::integer(int id, std::int64_t fallback) {
  double value = number(id, static_cast<double>(fallback));
  if (!isInt32(value))
    refuseValue(id, "a 32-bit integer");
  return static_cast<std::int64_t>(value);
}

std::int64_t Layer::size(int id, std::int64_t fallback, std::int64_t least) {
  std::int64_t value = integer(id, fallback);
  if (value < least)
    refuseValue(id, text("at least ", least));
  return value;
}

std::size_t Layer::choice(int id, std::size_t count, std::int64_t fallback) {
  std::size_t value = integer(id, fallback);
  if (value >= count)
    refuseValue(id, text("from 0 to ", count - 1));
  return value;
}

float Layer::real(int id, float fallback) { return static_cast<float>(number(id, fallback)); }

Ints Layer::integers(int id) {
  const std::vector<double> &values = numbers(id);
  if (!std::ranges::all_of(values, isInt32))
    refuseValue(id, "made of 32-bit integers");
  return {values.begin(), values.end()};
}

std::vector<float> Layer::reals(int id) { return {numbers(id).begin(), numbers(id).end()}; }

std::string Layer::string(int id) {
  const Parameter *parameter = find(id);
  if (parameter && !parameter->isString)
    refuseValue(id, "a string in quotes");
  return parameter ? parameter->spelling : "";
}

void Layer::requireFloat(int id) {
  if (integer(id) != 0)
    refuse("it is quantized to int8");
}

std::int64_t Layer::remainingSize(int id, const Shape &others) {
  std::int64_t known = elementCount(others);
  if (size(id) % known != 0)
    refuseValue(id, text("a multiple of ", known));
  return size(id) / known;
}

void Layer::raw(std::string role, Shape shape) {
  records.push_back({std::move(role), std::move(shape), /*isFlagged=*/false});
}

void Layer::flagged(std::string role, Shape shape) {
  records.push_back({std::move(role), std::move(shape), /*isFlagged=*/true});
}

void Layer::allowInt8(const std::string &role) {
  std::ranges::find(records, role, &Record::role)->mayBeInt8 = true;
}

void Layer::requireInputs(std::size_t least, std::size_t most) const {
  if (inputCount() < least || inputCount() > most)
    refuse("it has ", inputCount(), " inputs but should have ", least,
           most == least ? "" : text(" or ", most == kAny ? "more" : std::to_string(most)));
}

void Layer::requireOutputs(std::size_t count) const {
  if (outputCount() != count)
    refuse("it has ", outputCount(), " outputs but should have ", count);
}

Formula Layer::merging(std::size_t least, std::size_t most,
                       std::function<Blob(Graph &, const Blobs &)> formula) const {
  requireInputs(least, most);
  requireOutputs(1);
  return
      [formula = std::move(formula)](Graph &g, const Blobs &in) { return Blobs{formula(g, in)}; };
}

Formula Layer::unary(UnaryFormula formula) const {
  return merging(1, 1, [formula = std::move(formula)](Graph &g, const Blobs &in) {
    return formula(g, in[0]);
  });
}

std::vector<Record> Layer::finish() && {
  ignore({30, 31}); // Hints of the outputs' shapes, and switches for ncnn's own kernels.
  for (const auto &[id, parameter] : source.parameters)
    if (!seen.contains(id))
      refuse("parameter ", id, "=", parameter.spelling, " is not supported");
  return std::move(records);
}

Sizes declaredSizes(Layer &layer) {
  Sizes shape{layer.integer(2), layer.integer(11), layer.integer(1), layer.integer(0)};
  if (shape[1] == 0)
    shape.erase(shape.begin() + 1);
  while (!shape.empty() && shape.front() == 0 && shape.size() < 4)
    shape.erase(shape.begin());
  std::ranges::replace_if(shape, [](const Size &size) { return size.fixed() < 1; }, kOpen);
  return shape;
}

} // namespace benday::formats::ncnn
