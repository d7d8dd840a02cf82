// The input is a .tflite file.
#include "Fuzzer.h"

#include "../../lib/Formats/Tflite/Reader.h"

void benday::readInput(std::string_view bytes) {
  formats::tflite::translateFile(std::string(bytes));
}
