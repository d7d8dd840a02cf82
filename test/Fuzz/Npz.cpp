// The input is one .npy file. It is zipped here, since a mutated archive would fail its checksum.
// An input that is an archive already is read as it is.
#include "Fuzzer.h"
#include "Zip.h"

#include "benday/Storage/Npz.h"

void benday::readInput(std::string_view bytes) {
  ScratchArchive archive(".npz", bytes.starts_with("PK") ? bytes : "");
  if (!bytes.starts_with("PK"))
    archive.put({{"x.npy", bytes}});
  for (const auto &[name, array] : readNpz(archive.path))
    Array::copyOf(array.dtype, array.shape, array.bytes.data());
}
