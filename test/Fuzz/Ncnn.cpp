// The input is a .param file, a zero byte, and the .bin file.
#include "Fuzzer.h"

#include "benday/Formats/ModelFile.h"

void benday::readInput(std::string_view bytes) {
  std::size_t end = std::min(bytes.find('\0'), bytes.size());
  ModelFile::Contents contents{.layers = std::string(bytes.substr(0, end)),
                               .weights =
                                   std::string(bytes.substr(std::min(end + 1, bytes.size())))};
  ModelFile::restore(contents, "net.param").withShapes({}).census();
}
