// The input is a .nam file.
#include "Fuzzer.h"

#include "../../lib/Formats/Nam/Reader.h"

void benday::readInput(std::string_view bytes) { formats::nam::translateCapture(bytes); }
