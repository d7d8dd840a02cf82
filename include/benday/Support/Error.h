#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace benday {

/// What would lift a refusal. A caller that can supply it compiles again.
struct Need {
  enum Kind : std::uint8_t {
    Nothing,
    FixedSizes,     ///< In place of those that are left to run time.
    Values,         ///< Of the inputs `names`, because they decide a shape.
    Parts,          ///< Compiling the graph in parts, because data decides a shape.
    Unrolling,      ///< Importing each trip of the loop around the place by itself.
    WholeSequences, ///< In place of a stream, which no choice of shapes would allow.
    Tensor,         ///< One that is called `names[0]`.
  };
  Need(Kind kind = Nothing, std::vector<std::string> names = {})
      : kind(kind), names(std::move(names)) {}

  Kind kind;
  std::vector<std::string> names;
  /// Who asked for values: an operator, as "ai.onnx.Slice:10", and which of its inputs.
  std::string asker;
  int operand = 0;
};

/// A refusal. Its text names the file or node, the cause and the remedy.
class Error : public std::runtime_error {
public:
  explicit Error(const std::string &message, Need need = {})
      : runtime_error(message), need(std::move(need)) {}

  /// Says where it happened.
  void prepend(const std::string &place) { *this = Error(place + ": " + what(), need); }

  Need need;
};

/// What came of an attempt: its result, or the refusal.
template <typename Result>
class Outcome {
public:
  explicit Outcome(std::variant<Result, Error> content) : content(std::move(content)) {}

  explicit operator bool() const { return content.index() == 0; }
  bool needs(Need::Kind kind) const { return !*this && std::get<Error>(content).need.kind == kind; }
  Error &refusal() { return std::get<Error>(content); }
  /// Without a result, the refusal stands.
  Result &value() { return *this ? std::get<0>(content) : throw Error(refusal()); }

private:
  std::variant<Result, Error> content;
};

/// The one place where a refusal becomes a value, from which the caller decides how to go on.
template <typename Work, typename Result = std::invoke_result_t<Work>>
Outcome<Result> attempt(Work work) {
  try {
    return Outcome<Result>(work());
  } catch (const Error &error) {
    return Outcome<Result>(error);
  }
}

/// Runs `work`, and says where any refusal in it happened.
template <typename Work>
auto atPlace(const std::string &place, Work work) {
  try {
    return work();
  } catch (Error &error) {
    error.prepend(place);
    throw;
  }
}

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

/// The same where `need` would lift the refusal.
template <typename... Parts>
[[noreturn]] void refuseFor(const Need &need, const Parts &...parts) {
  throw Error(text(parts...), need);
}

} // namespace benday
