// What an ONNX file says of its inputs, its outputs and itself, in its own terms, and edits of
// that.
#pragma once

#include "benday/Formats/ModelFile.h"

namespace benday {

struct DeclaredAxis {
  std::optional<std::int64_t> size;
  std::string name;
  /// Its kind, such as "DATA_BATCH".
  std::string denotation;
};

struct DeclaredValue {
  std::string name;
  /// As "seq(tensor(float))", or empty if the file does not say.
  std::string type;
  /// Unset where even the rank is open, and for a sequence.
  std::optional<std::vector<DeclaredAxis>> shape;
  /// Of an input: whether an initializer gives it a value.
  bool hasDefault = false;
  /// Of the output of a ZipMap, which benday gives as a tensor: the key of each column.
  std::vector<std::variant<std::int64_t, std::string>> keys;
};

struct Declarations {
  std::vector<DeclaredValue> inputs, outputs;
  std::int64_t irVersion = 0;
  std::optional<std::int64_t> modelVersion;
  /// These texts need not be UTF-8.
  std::string producer, domain, description, graphName, graphDescription;
  std::vector<std::pair<std::string, std::string>> metadata;
};

/// As "tensor(float)".
std::string nameOfTensorType(DType dtype);

Declarations declarationsOf(const ModelFile &file);

/// A copy in which the inputs `withoutDefault` have no initializer, and those `withoutShape` take
/// any shape.
ModelFile withLooserInputs(const ModelFile &file, const std::set<std::string> &withoutDefault,
                           const std::set<std::string> &withoutShape);

/// A copy with other data in the named initializers, which keep their types and shapes. Names that
/// are no initializer's are passed over.
ModelFile withInitializers(const ModelFile &file, const std::map<std::string, Array> &arrays);

} // namespace benday
