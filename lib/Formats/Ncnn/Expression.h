#pragma once

#include "Graph.h"

namespace benday::formats::ncnn {

/// A list of sizes in ncnn's little language, such as "-1,*(0w,2)". "1c" is c of input 1.
class Expression {
public:
  /// Refuses what is malformed, or names an input beyond `inputCount`.
  Expression(const std::string &source, std::size_t inputCount);

  /// False for the empty list.
  explicit operator bool() const { return !terms.empty(); }
  Sizes evaluate(const Blobs &inputs) const;

  struct Function;

private:
  struct SizeOfInput {
    std::size_t input;
    char letter;
  };

  /// In reverse, so that a function follows its arguments.
  std::vector<std::variant<double, SizeOfInput, const Function *>> terms;
};

} // namespace benday::formats::ncnn
