// The form of saved state, and of a file of weights. docs/saved-state.md has the format.
#pragma once

#include "benday/Support/Signature.h"

namespace benday {

/// Saved state is a preamble, the bytes of each tensor, and a CRC-32 of all that.
struct SavedLayout {
  static constexpr std::string_view kMagic = "BENDAYST", kWeightsMagic = "BENDAYWT";
  /// It follows the magic, as a uint32.
  static constexpr std::uint32_t kVersion = 1;

  /// Of the state of a trainer, or else of a stream.
  explicit SavedLayout(const Signature &signature);
  explicit SavedLayout(const WeightInterface &weights);

  /// The same in every state of one model and optimizer, whatever the CPU and the batch.
  std::string preamble;
  std::vector<StateSlot> slots;
  std::int64_t totalBytes = 0;

private:
  void describe(std::string_view magic, const std::string &fingerprint);
};

} // namespace benday
