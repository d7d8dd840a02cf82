// A model as bytes, which is what Python pickles.
#pragma once

#include "benday/Driver/Model.h"

namespace benday {

/// Holds the model's file and options, and no code, so it can be restored on any CPU.
std::string snapshotOf(const Model &model);
std::shared_ptr<Model> restoreModel(std::string_view snapshot);

} // namespace benday
