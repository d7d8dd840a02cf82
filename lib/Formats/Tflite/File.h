// What a .tflite file holds. Every index in it has been checked.
#pragma once

#include "Quantization.h"
#include "Table.h"

namespace benday::formats::tflite {

struct FileTensor {
  std::string name;
  /// The format's number for its element type.
  int type = 0;
  /// With 1 for an axis that is open.
  Shape shape;
  /// The same with `kOpen` there.
  Sizes signature;
  Quantization quantization;
  /// Whether it is the state of a recurrent operator.
  bool isVariable = false;
  std::span<const std::byte> data;
  Table sparsity;

  bool isComplex() const;
  /// Whether it stands for a resource variable.
  bool isHandle() const;
  bool isConstant() const;
  /// Of a complex tensor, that of its parts. Refuses the types that benday lacks.
  DType dtype() const;
};

struct Operator {
  /// As "CONV_2D", or the name of a custom operator.
  std::string type;
  bool isCustom = false;
  /// Places among the subgraph's tensors. An input that is left out is -1.
  Ints inputs, outputs, intermediates;
  /// The format's number for the type of `options`. Those of its second list count from 256.
  int optionsType = 0;
  Table options;
  std::span<const std::byte> customOptions;
};

struct Subgraph {
  std::vector<FileTensor> tensors;
  Ints inputs, outputs;
  std::vector<Operator> operators;
};

/// A subgraph as its user calls it.
struct Signature {
  struct Port {
    std::string name;
    /// A place among the subgraph's tensors.
    std::int64_t tensor = 0;
  };

  std::string name;
  std::int64_t subgraph = 0;
  std::vector<Port> inputs, outputs;
};

class File {
public:
  /// Refuses a file that is cut off or damaged.
  explicit File(std::string content);

  const Subgraph &subgraph(std::int64_t index) const;
  /// For "", the first subgraph with the names of its tensors.
  Signature signature(const std::string &name) const;
  /// The data of a constant, dense, and with a byte for each narrower element. The parts of a
  /// complex number make a last axis.
  Array arrayOf(const FileTensor &tensor) const;

  std::vector<Subgraph> subgraphs;

private:
  std::span<const std::byte> bytesAt(std::uint64_t offset, std::uint64_t size) const;
  Operator readOperator(const Table &table, const std::vector<Table> &codes,
                        const Subgraph &owner) const;

  std::vector<Signature> signatures;
  std::shared_ptr<const std::string> bytes;
  std::unique_ptr<FlatBuffer> buffer;
};

/// For each element that a sparse tensor stores, its place in the dense one.
Ints placesOfElements(const Table &sparsity, const Shape &shape, std::int64_t storedCount);

[[noreturn]] void refuseDamage(const std::string &cause);

} // namespace benday::formats::tflite
