#include "benday/Formats/Fingerprint.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

namespace benday {

std::string fingerprintOf(const ModelFile &model) {
  ModelFile::Contents contents = model.contents();
  if (!contents.kerasDigest.empty())
    return contents.kerasDigest;
  llvm::SHA256 hash;
  for (const std::string *part : {&contents.onnx, &contents.ncnnLayers, &contents.ncnnWeights})
    hash.update(*part);
  return llvm::toStringRef(hash.final()).str();
}

} // namespace benday
