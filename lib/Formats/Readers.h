// The formats that are translated into ONNX. Each is one folder, and one row in Readers.cpp.
#pragma once

#include "GraphWriter.h"

#include <set>

namespace benday::formats {

/// A file whose layers mean different things for different shapes of its inputs. It is translated
/// anew for each choice of them.
class UnshapedModel {
public:
  virtual ~UnshapedModel() = default;

  /// A model without nodes: the inputs as the file declares them, the outputs and the weights.
  virtual TranslatedModel outline() const = 0;
  /// `shapes` overrule the file's.
  virtual TranslatedModel translate(const std::map<std::string, Sizes> &shapes) const = 0;
  /// How many layers there are of each type.
  virtual std::map<std::string, std::int64_t> layerCounts() const = 0;

  /// All that it was read from, which is all that `Reader::restore` needs.
  struct Source {
    std::string_view format;
    std::string_view layers;
    std::string_view weights;
    /// Empty if the weights have no file of their own.
    std::string_view weightsPath;
  };
  virtual Source source() const = 0;
};

using Reading = std::variant<TranslatedModel, std::shared_ptr<const UnshapedModel>>;

struct Reader {
  /// Pickles hold it, so it must stay.
  std::string_view format;
  /// Gives nothing for a file that is not of this format. `extension` is in lower case.
  std::optional<Reading> (*read)(const std::string &path, std::string_view extension);
  /// Only for a format that gives an `UnshapedModel`.
  std::shared_ptr<const UnshapedModel> (*restore)(const std::string &label, std::string layers,
                                                  std::string weights) = nullptr;
  /// Only for a format whose files can hold several networks: `read`, for the one of that name.
  std::optional<Reading> (*readSignature)(const std::string &path, std::string_view extension,
                                          const std::string &signature) = nullptr;
};

std::span<const Reader> readers();

} // namespace benday::formats
