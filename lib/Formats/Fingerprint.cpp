#include "benday/Formats/Fingerprint.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

namespace benday {

std::string fingerprintOf(const ModelFile &model) {
  ModelFile::Contents contents = model.contents();
  if (!contents.sourceDigest.empty())
    return contents.sourceDigest;
  llvm::SHA256 hash;
  for (const std::string *part : {&contents.onnx, &contents.layers, &contents.weights})
    hash.update(*part);
  return llvm::toStringRef(hash.final()).str();
}

} // namespace benday
