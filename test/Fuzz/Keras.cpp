// The input is a letter that chooses one of the archives of seeds.py, a digit that chooses Keras's
// version, and a config to put in the place of the archive's own.
#include "Fuzzer.h"
#include "Zip.h"

#include "benday/Formats/ModelFile.h"
#include "benday/Support/Files.h"

void benday::readInput(std::string_view bytes) {
  if (bytes.size() < 2 || bytes[0] < 'a' || bytes[0] > 'z')
    return;
  ScratchArchive archive(".keras", readFile(text("archives/", bytes[0], ".keras")));
  std::string metadata = text(R"({"keras_version": ")", bytes[1], R"(.15.0"})");
  archive.put({{"metadata.json", metadata}, {"config.json", bytes.substr(2)}});
  ModelFile::read(archive.path).census();
}
