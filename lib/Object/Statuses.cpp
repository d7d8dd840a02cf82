#include "Statuses.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"

namespace benday::object {

std::vector<StatusInfo> statusesOf(const Signature &signature) {
  std::vector<StatusInfo> all;
  all.push_back({"SUCCESS", Success, "all went well"});
  all.push_back({"BAD_CONTEXT", BadContext, "the context is null or misaligned"});
  all.push_back({"BAD_EXTENT", BadExtent, "a size is negative, or over its bound"});
  all.push_back(
      {"UNSUPPORTED_CPU", UnsupportedCpu, "this CPU lacks instructions that the code uses"});
  if (signature.training)
    all.push_back({"BAD_LEARNING_RATE", BadLearningRate, "the rate is negative or not finite"});
  if (signature.training || signature.streamFingerprint) {
    all.push_back(
        {"DAMAGED_STATE", DamagedState, "that is no saved state, or is cut off or damaged"});
    all.push_back({"UNKNOWN_STATE_VERSION", UnknownStateVersion, "the state is in a newer format"});
    all.push_back({"FOREIGN_STATE", ForeignState, "the state is of another model or optimizer"});
  }
  if (signature.training && signature.training->skippedOffsetBytes)
    all.push_back(
        {"NON_FINITE", NonFinite, "the loss or a gradient is not finite, so no state changed"});
  if (signature.loadable) {
    all.push_back(
        {"DAMAGED_WEIGHTS", DamagedWeights, "the weights are missing, cut off or damaged"});
    all.push_back(
        {"UNKNOWN_WEIGHTS_VERSION", UnknownWeightsVersion, "the weights are in a newer format"});
    all.push_back({"FOREIGN_WEIGHTS", ForeignWeights, "the weights are of another network"});
    all.push_back({"FIXED_WEIGHT_DIFFERS", FixedWeightDiffers,
                   "a weight that is compiled in has another value"});
    all.push_back({"BAD_PREPARED", BadPrepared,
                   "that memory is misaligned, or was not prepared by this object"});
  }
  for (auto [i, check] : llvm::enumerate(signature.checks))
    all.push_back({text("FAILED_CHECK_", i), FirstCheck + i, check.message});
  return all;
}

} // namespace benday::object
