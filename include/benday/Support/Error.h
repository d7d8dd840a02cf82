#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace benday {

/// A refusal. Its text names the file or node, the cause and the remedy.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;

  /// Says where it happened. Rethrow with `throw;`, which keeps the kind of refusal.
  void prepend(const std::string &place) { *this = Error(place + ": " + what()); }
};

/// The refusal of a result that the graph does not have.
class UnknownTensor : public Error {
public:
  explicit UnknownTensor(const std::string &name)
      : Error("there is no tensor, gradient or state \"" + name + "\"; check the name"),
        name(name) {}

  std::string name;
};

/// A refusal that knowing the values of `inputs` would lift, because they decide a shape.
class NeedsValues : public Error {
public:
  NeedsValues(const std::string &message, std::vector<std::string> inputs)
      : Error(message), inputs(std::move(inputs)) {}

  std::vector<std::string> inputs;
  /// Who asked: an operator, as "ai.onnx.Slice:10", and which of its inputs.
  std::string operatorId;
  int operand = 0;
};

/// A refusal that a fixed size in place of the run-time extent would lift.
class NeedsFixedExtent : public Error {
public:
  using Error::Error;
};

/// A refusal that compiling the graph in parts would lift, because data decides a shape.
class NeedsParts : public Error {
public:
  using Error::Error;
};

/// A refusal that importing each trip of the loop around it by itself would lift.
class NeedsUnrolling : public Error {
public:
  using Error::Error;
};

/// Joins anything that can be streamed into one string.
template <typename... Parts>
std::string text(const Parts &...parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

template <typename... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
  throw Error(text(parts...));
}

} // namespace benday
