// What `NAME_save` writes and `NAME_load` reads. docs/deployment.md has the format.
#pragma once

#include "benday/Support/Signature.h"

namespace benday {

/// Saved state is a preamble, the bytes of each tensor, and a CRC-32 of all that.
struct SavedLayout {
  static constexpr std::string_view kMagic = "BENDAYST";
  /// It follows the magic, as a uint32.
  static constexpr std::uint32_t kVersion = 1;

  /// Of a signature with a `TrainingInterface`.
  explicit SavedLayout(const Signature &signature);

  /// The same in every state of one model and optimizer, whatever the CPU and the batch.
  std::string preamble;
  std::vector<StateSlot> slots;
  std::int64_t totalBytes = 0;
};

} // namespace benday
