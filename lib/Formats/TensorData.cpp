#include "TensorData.h"

#include "ForeignFormats.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"
#include "benday/Support/Limits.h"

#include "onnx/onnx_pb.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

#include <bit>
#include <filesystem>

namespace benday::formats {

static_assert(std::endian::native == std::endian::little, "ONNX stores raw data little-endian");

namespace {

struct Storage {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

} // namespace

const DTypeInfo *findDType(int code) {
  for (const DTypeInfo &info : allDTypes())
    if (static_cast<int>(info.dtype) == code)
      return &info;
  return nullptr;
}

Shape dimsOf(const onnx::TensorProto &tensor) {
  return {tensor.dims().begin(), tensor.dims().end()};
}

Sizes declaredShape(const onnx::TypeProto &type) {
  Sizes shape;
  for (const auto &axis : type.tensor_type().shape().dim())
    shape.push_back(axis.has_dim_value() && axis.dim_value() >= 0 ? axis.dim_value() : kOpen);
  return shape;
}

/// ONNX keeps narrow types in wider fields, and float16 as its bits.
template <typename Element, typename Field>
static Storage narrowField(const Field &field) {
  auto elements = std::make_shared<std::vector<Element>>(field.begin(), field.end());
  return {std::as_bytes(std::span(*elements)), elements};
}

static Storage readTypedField(const onnx::TensorProto &tensor, DType dtype) {
  switch (dtype) {
  case DType::Float32:
    return narrowField<float>(tensor.float_data());
  case DType::Float64:
    return narrowField<double>(tensor.double_data());
  case DType::Float16:
  case DType::BFloat16:
  case DType::Int16:
  case DType::UInt16:
    return narrowField<std::uint16_t>(tensor.int32_data());
  case DType::Int32:
    return narrowField<std::int32_t>(tensor.int32_data());
  case DType::Int64:
    return narrowField<std::int64_t>(tensor.int64_data());
  case DType::UInt32:
    return narrowField<std::uint32_t>(tensor.uint64_data());
  case DType::UInt64:
    return narrowField<std::uint64_t>(tensor.uint64_data());
  default:
    return narrowField<std::uint8_t>(tensor.int32_data());
  }
}

/// ONNX packs elements of fewer than 8 bits, the first into the low end of a byte.
static Storage unpackElements(std::span<const std::byte> packed, std::size_t count, int bits) {
  auto elements = std::make_shared<std::vector<std::byte>>(count);
  for (std::size_t index = 0; index < count; ++index)
    (*elements)[index] =
        packed[index * bits / 8] >> (index * bits % 8) & std::byte((1 << bits) - 1);
  return {*elements, elements};
}

static std::string packElements(std::span<const std::byte> elements, int bits) {
  std::string packed(llvm::divideCeil(elements.size() * bits, 8), '\0');
  for (auto [index, element] : llvm::enumerate(elements))
    packed[index * bits / 8] |=
        static_cast<char>((element & std::byte((1 << bits) - 1)) << (index * bits % 8));
  return packed;
}

/// Whether `file`, with its links followed, is in the folder of `model` or of what that links to.
/// Caches of downloads link both to one store.
static bool liesBeside(const std::filesystem::path &file, const std::filesystem::path &model) {
  std::error_code error;
  std::filesystem::path real = canonical(file, error);
  auto holdsIt = [&](const std::filesystem::path &folder) {
    return !folder.empty() && std::ranges::mismatch(folder, real).in1 == folder.end();
  };
  return holdsIt(canonical(model.parent_path(), error)) ||
         holdsIt(canonical(model, error).parent_path());
}

static Storage readExternalData(const onnx::TensorProto &tensor, const std::filesystem::path &model,
                                std::uint64_t neededBytes) {
  std::filesystem::path location;
  std::uint64_t offset = 0;
  std::uint64_t length = neededBytes;
  for (const auto &entry : tensor.external_data()) {
    if (entry.key() == "location")
      location = std::filesystem::path(entry.value()).lexically_normal();
    else if ((entry.key() == "offset" && !llvm::to_integer(entry.value(), offset, 10)) ||
             (entry.key() == "length" && !llvm::to_integer(entry.value(), length, 10)))
      refuse("its external data has the ", entry.key(), " \"", entry.value(),
             "\", which is no count of bytes; export the model again");
  }
  if (model.empty())
    refuse("its data is in the file ", location, "; pass the model's path, not its bytes");
  if (location.empty() || location.is_absolute() || *location.begin() == "..")
    refuse("its data is said to be in ", location,
           ", which is not inside the model's folder; export the model again");

  std::filesystem::path path = model.parent_path() / location;
  std::error_code error;
  std::uint64_t fileBytes = std::filesystem::file_size(path, error);
  if (error)
    refuse("cannot read its data from ", path, ": ", error.message(),
           "; keep that file beside the model");
  if (!liesBeside(path, model))
    refuse("its data is in ", location, ", which links to a file that is not inside the model's ",
           "folder; copy that file there");
  if (length != neededBytes)
    refuse("its external data has ", length, " bytes, but its shape takes ", neededBytes,
           "; the file is damaged, so export it again");
  if (constexpr std::uint64_t kLongestPointer = 1024; fileBytes < kLongestPointer)
    refuseLfsPointer(readFile(path), path);
  if (offset > fileBytes || length > fileBytes - offset)
    refuse("its data runs past the end of ", path, "; that file is cut off, so copy it again");

  // Read rather than mapped: the file may be rewritten while the model lives.
  auto slice = llvm::MemoryBuffer::getFileSlice(path.string(), length, offset, /*IsVolatile=*/true);
  if (!slice)
    refuse("cannot read its data from ", path, ": ", slice.getError().message());
  std::shared_ptr<llvm::MemoryBuffer> buffer = std::move(*slice);
  return {std::as_bytes(std::span(buffer->getBufferStart(), buffer->getBufferSize())), buffer};
}

Array readTensor(const onnx::TensorProto &tensor, std::shared_ptr<const void> owner,
                 const std::string &modelPath) {
  DType dtype = dtypeFromOnnx(tensor.data_type());
  Shape shape = dimsOf(tensor);
  requireBoundedTensor(dtype, shape);
  int bits = infoOf(dtype).bits;
  std::uint64_t neededBytes = llvm::divideCeil(elementCount(shape) * bits, 8);

  Storage storage;
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL)
    storage = readExternalData(tensor, modelPath, neededBytes);
  else if (!tensor.raw_data().empty())
    storage = {std::as_bytes(std::span(tensor.raw_data())), std::move(owner)};
  else
    storage = readTypedField(tensor, dtype);

  if (storage.bytes.size() != neededBytes)
    refuse("it holds ", storage.bytes.size(), " bytes, but ", infoOf(dtype).name, toString(shape),
           " takes ", neededBytes, "; the file is damaged, so export it again");
  if (bits < 8)
    storage = unpackElements(storage.bytes, elementCount(shape), bits);
  return {dtype, std::move(shape), storage.bytes, std::move(storage.owner)};
}

void writeTensor(onnx::TensorProto &tensor, const Array &array) {
  onnx::TensorProto result;
  result.set_name(tensor.name());
  result.set_data_type(static_cast<int>(array.dtype));
  result.mutable_dims()->Assign(array.shape.begin(), array.shape.end());
  if (int bits = infoOf(array.dtype).bits; bits < 8)
    result.set_raw_data(packElements(array.bytes, bits));
  else
    result.set_raw_data(array.bytes.data(), array.bytes.size());
  tensor = std::move(result);
}

} // namespace benday::formats
