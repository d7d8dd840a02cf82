#include "Readers.h"

#include "Keras/Reader.h"
#include "Nam/Reader.h"
#include "Ncnn/Reader.h"
#include "Tflite/Reader.h"

namespace benday::formats {

std::span<const Reader> readers() {
  static const std::array table{keras::reader(), nam::reader(), ncnn::reader(), tflite::reader()};
  return table;
}

} // namespace benday::formats
