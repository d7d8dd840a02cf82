// The two kinds of file that hold a Keras model.
#pragma once

#include "Layer.h"

namespace benday::formats::keras {

struct StoredModel {
  Version version;
  /// What `root` points into.
  std::shared_ptr<Json> config;
  /// With the data of its weights.
  Layer root;
};

/// Refuses a version that is not 1, 2 or 3.
Version parseVersion(const std::string &number, const std::string &backend);

/// An .h5 file.
StoredModel readHdf5Model(std::string_view bytes);
/// A .keras file.
StoredModel readArchivedModel(std::string bytes);

} // namespace benday::formats::keras
