#include "File.h"

#include "Builtins.h"
#include "benday/Support/Error.h"
#include "benday/Support/Limits.h"
#include "benday/Support/Resources.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace benday::formats::tflite {

namespace {

// The numbers of each table's fields.
struct ModelField {
  enum : std::uint8_t { Version, OperatorCodes, Subgraphs, Buffers = 4, Signatures = 7 };
};
struct CodeField {
  enum : std::uint8_t { ShortCode, CustomName, Code = 3 };
};
struct SubgraphField {
  enum : std::uint8_t { Tensors, Inputs, Outputs, Operators };
};
struct BufferField {
  enum : std::uint8_t { Data, Offset, Size };
};
struct TensorField {
  enum : std::uint8_t {
    Shape,
    Type,
    Buffer,
    Name,
    Quantization,
    IsVariable,
    Sparsity,
    Signature,
    ExternalBuffer = 10
  };
};
struct QuantizationField {
  enum : std::uint8_t { Least, Scales = 2, ZeroPoints, DetailsType, Details, Axis };
};
struct BlockField {
  enum : std::uint8_t { Scales, ZeroPoints, Size, Shape };
};
struct OperatorField {
  enum : std::uint8_t {
    Code,
    Inputs,
    Outputs,
    OptionsType,
    Options,
    CustomOptions,
    Intermediates = 8,
    CustomOffset,
    CustomSize,
    SecondOptionsType,
    SecondOptions
  };
};
struct SignatureField {
  enum : std::uint8_t { Inputs, Outputs, Name, Subgraph = 4 };
};
struct PortField {
  enum : std::uint8_t { Name, Tensor };
};

struct ElementType {
  const char *name;
  std::optional<DType> dtype = std::nullopt;
};

} // namespace

constexpr int kComplex64 = 8, kResource = 13;
constexpr ElementType kElementTypes[] = {{"float32", DType::Float32},
                                         {"float16", DType::Float16},
                                         {"int32", DType::Int32},
                                         {"uint8", DType::UInt8},
                                         {"int64", DType::Int64},
                                         {"string"},
                                         {"bool", DType::Bool},
                                         {"int16", DType::Int16},
                                         {"complex64", DType::Float32},
                                         {"int8", DType::Int8},
                                         {"float64", DType::Float64},
                                         {"complex128"},
                                         {"uint64", DType::UInt64},
                                         {"resource"},
                                         {"variant"},
                                         {"uint32", DType::UInt32},
                                         {"uint16", DType::UInt16},
                                         {"int4", DType::Int4},
                                         {"bfloat16", DType::BFloat16},
                                         {"int2", DType::Int2},
                                         {"uint4", DType::UInt4}};

void refuseDamage(const std::string &cause) {
  refuse(cause, "; the file is damaged, so convert the model again");
}

static std::optional<DType> findElementType(int type) {
  return type < std::ssize(kElementTypes) ? kElementTypes[type].dtype : std::nullopt;
}

bool FileTensor::isComplex() const { return type == kComplex64; }
bool FileTensor::isHandle() const { return type == kResource; }
bool FileTensor::isConstant() const {
  return !isVariable && (!data.empty() || sparsity || llvm::is_contained(shape, 0));
}

DType FileTensor::dtype() const {
  if (std::optional<DType> known = findElementType(type))
    return *known;
  refuse("tensor \"", name, "\" has the type ",
         type < std::ssize(kElementTypes) ? kElementTypes[type].name : text(type),
         ", which is not supported; convert the model with numbers in its place");
}

template <typename List>
static auto &entryOf(List &list, std::int64_t index, const char *kind) {
  if (index < 0 || index >= std::ssize(list))
    refuseDamage(text("there is no ", kind, " ", index, " among the ", list.size(), " listed"));
  return list[index];
}

static void requireFit(const Quantization &quantization, const Shape &shape, DType dtype) {
  const auto &[scales, zeroPoints, axis, blockSize] = quantization;
  if (scales.size() > 1 && (axis < 0 || axis >= std::ssize(shape)))
    refuseDamage(text("its scales lie along axis ", axis, ", but its shape is ", toString(shape)));
  if (scales.size() > 1 && std::ssize(scales) != shape[axis])
    refuseDamage(text("it has ", scales.size(), " scales for the ", shape[axis],
                      " elements of axis ", axis));
  if (zeroPoints.size() != scales.size())
    refuseDamage(
        text("it has ", scales.size(), " scales, but ", zeroPoints.size(), " zero points"));
  for (float scale : scales)
    if (!std::isfinite(scale) || scale < 0)
      refuseDamage(text("it has the scale ", scale));
  auto [least, most] = rangeOf(dtype);
  for (std::int64_t zeroPoint : zeroPoints)
    if (static_cast<double>(zeroPoint) < least || static_cast<double>(zeroPoint) > most)
      refuseDamage(text("its zero point ", zeroPoint, " is no ", infoOf(dtype).name));
}

static Quantization readQuantization(const Table &table, const FileTensor &tensor) {
  Quantization result{.scales = table.list<float>(QuantizationField::Scales),
                      .zeroPoints = table.list<std::int64_t>(QuantizationField::ZeroPoints),
                      .axis = table.scalar<std::int32_t>(QuantizationField::Axis)};
  std::optional<DType> dtype = findElementType(tensor.type);
  // Converters leave any scale on floats.
  if (!dtype || isFloat(*dtype) || dtype == DType::Bool || result.scales.empty())
    return {};
  // They leave a scale of 0 on plain integers, and also give it to a quantised tensor of zeros.
  if (result.scales == std::vector{0.F}) {
    bool isCalibrated = !tensor.data.empty() || table.has(QuantizationField::Least);
    if (!isCalibrated || (dtype != DType::Int8 && dtype != DType::Int16))
      return {};
    constexpr float kTinyScale = 0x1p-64F;
    result.scales = {kTinyScale};
  }
  // Some give a bias the axis of its filter.
  if (tensor.shape.size() == 1)
    result.axis = 0;
  if (result.zeroPoints.size() <= 1)
    result.zeroPoints.resize(result.scales.size(),
                             result.zeroPoints.empty() ? 0 : result.zeroPoints.front());
  requireFit(result, tensor.shape, *dtype);
  return result;
}

static FileTensor readFileTensor(const Table &table,
                                 const std::vector<std::span<const std::byte>> &buffers) {
  FileTensor tensor{.name = table.string(TensorField::Name),
                    .type = table.scalar<std::uint8_t>(TensorField::Type),
                    .shape = table.list<std::int32_t, std::int64_t>(TensorField::Shape),
                    .isVariable = table.scalar<std::uint8_t>(TensorField::IsVariable) != 0,
                    .sparsity = table.table(TensorField::Sparsity)};
  atPlace(text("tensor \"", tensor.name, "\""), [&] {
    if (table.scalar<std::uint32_t>(TensorField::ExternalBuffer) != 0)
      refuse("its data is in another file; convert the model with its weights inside");
    // The first buffer is empty by convention, and need not be there.
    if (auto index = table.scalar<std::uint32_t>(TensorField::Buffer))
      tensor.data = entryOf(buffers, index, "buffer");
    Ints signature = table.list<std::int32_t, std::int64_t>(TensorField::Signature);
    if (!signature.empty() && !tensor.shape.empty() && signature.size() != tensor.shape.size())
      refuseDamage(text("its shape ", toString(tensor.shape), " does not fit its signature ",
                        toString(signature)));
    if (tensor.shape.empty())
      tensor.shape = signature;
    for (auto [axis, size] : llvm::enumerate(tensor.shape)) {
      if (size < -1)
        refuseDamage(text("it has the shape ", toString(tensor.shape)));
      bool isOpen = size == -1 || (!signature.empty() && signature[axis] == -1);
      tensor.signature.push_back(isOpen ? kOpen : size);
      size = std::abs(size);
    }
    requireBoundedTensor(findElementType(tensor.type).value_or(DType::UInt8), tensor.shape);
    tensor.quantization = readQuantization(table.table(TensorField::Quantization), tensor);
  });
  return tensor;
}

/// Blocks along the rows of a matrix, whose scales are a tensor of their own.
static Quantization readBlocks(const Table &quantization, const FileTensor &tensor,
                               const Subgraph &owner) {
  constexpr int kBlockwise = 2;
  Table blocks = quantization.table(QuantizationField::Details);
  if (quantization.scalar<std::uint8_t>(QuantizationField::DetailsType) != kBlockwise ||
      blocks.scalar<std::int32_t>(BlockField::ZeroPoints) >= 0 ||
      blocks.firstFrom(BlockField::Shape) || tensor.shape.size() != 2)
    refuse("its kind of quantisation is not supported; quantise it by tensor, by channel, or in "
           "blocks along its rows without zero points");
  Quantization result{.axis = 1, .blockSize = blocks.scalar<std::int32_t>(BlockField::Size)};
  const FileTensor &scales =
      entryOf(owner.tensors, blocks.scalar<std::int32_t>(BlockField::Scales), "tensor");
  if (result.blockSize < 1 || tensor.shape[1] % result.blockSize != 0 ||
      scales.dtype() != DType::Float16 ||
      std::ssize(scales.data) != 2 * elementCount(tensor.shape) / result.blockSize)
    refuseDamage(text("its scales do not fit blocks of ", result.blockSize, " elements"));
  for (std::size_t at = 0; at < scales.data.size(); at += 2) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, &scales.data[at], sizeof bits);
    result.scales.push_back(
        llvm::APFloat(llvm::APFloat::IEEEhalf(), llvm::APInt(16, bits)).convertToFloat());
  }
  return result;
}

static Ints readTensorList(const Table &table, int field, const Subgraph &owner,
                           bool mayLeaveOut = false) {
  Ints indices = table.list<std::int32_t, std::int64_t>(field);
  for (std::int64_t index : indices)
    if (index != -1 || !mayLeaveOut)
      entryOf(owner.tensors, index, "tensor");
  return indices;
}

static std::vector<Signature::Port> readPorts(const Table &signature, int field,
                                              const Subgraph &owner) {
  std::vector<Signature::Port> ports;
  for (const Table &port : signature.tables(field)) {
    ports.push_back({port.string(PortField::Name), port.scalar<std::uint32_t>(PortField::Tensor)});
    entryOf(owner.tensors, ports.back().tensor, "tensor");
  }
  return ports;
}

std::span<const std::byte> File::bytesAt(std::uint64_t offset, std::uint64_t size) const {
  if (offset > bytes->size() || size > bytes->size() - offset)
    refuse("the file is cut off or damaged: a buffer of ", size, " bytes at ", offset,
           " lies outside its ", bytes->size(), " bytes; copy or convert the model again");
  return std::as_bytes(std::span(*bytes)).subspan(offset, size);
}

Operator File::readOperator(const Table &table, const std::vector<Table> &codes,
                            const Subgraph &owner) const {
  const Table &code =
      entryOf(codes, table.scalar<std::uint32_t>(OperatorField::Code), "operator code");
  // Old files have only the short field, and new ones stop counting at 127 in it.
  Operator op{.type = builtinName(std::max<int>(code.scalar<std::int8_t>(CodeField::ShortCode),
                                                code.scalar<std::int32_t>(CodeField::Code))),
              .inputs = readTensorList(table, OperatorField::Inputs, owner, /*mayLeaveOut=*/true),
              .outputs = readTensorList(table, OperatorField::Outputs, owner),
              .intermediates = readTensorList(table, OperatorField::Intermediates, owner),
              .optionsType = table.scalar<std::uint8_t>(OperatorField::OptionsType),
              .options = table.table(OperatorField::Options),
              .customOptions = table.bytes(OperatorField::CustomOptions)};
  op.isCustom = op.type == "CUSTOM";
  if (op.isCustom)
    op.type = code.string(CodeField::CustomName);
  if (int second = table.scalar<std::uint8_t>(OperatorField::SecondOptionsType)) {
    op.optionsType = 256 + second;
    op.options = table.table(OperatorField::SecondOptions);
  }
  if (auto offset = table.scalar<std::uint64_t>(OperatorField::CustomOffset); offset > 1)
    op.customOptions = bytesAt(offset, table.scalar<std::uint64_t>(OperatorField::CustomSize));
  return op;
}

File::File(std::string content)
    : bytes(std::make_shared<std::string>(std::move(content))),
      buffer(std::make_unique<FlatBuffer>(*bytes)) {
  Table model = buffer->root();
  if (auto version = model.scalar<std::uint32_t>(ModelField::Version); version != 3)
    refuse("the file has version ", version, " of the format, and only 3 is supported; ",
           "convert the model again");
  std::vector<std::span<const std::byte>> buffers;
  for (const Table &each : model.tables(ModelField::Buffers)) {
    // An offset of 1 is the converter's placeholder.
    auto offset = each.scalar<std::uint64_t>(BufferField::Offset);
    buffers.push_back(offset > 1 ? bytesAt(offset, each.scalar<std::uint64_t>(BufferField::Size))
                                 : each.bytes(BufferField::Data));
  }
  std::vector<Table> codes = model.tables(ModelField::OperatorCodes);
  for (const Table &table : model.tables(ModelField::Subgraphs)) {
    Subgraph &graph = subgraphs.emplace_back();
    std::vector<Table> tensors = table.tables(SubgraphField::Tensors);
    for (const Table &tensor : tensors)
      graph.tensors.push_back(readFileTensor(tensor, buffers));
    for (std::size_t index = 0; index < tensors.size(); ++index) {
      FileTensor &tensor = graph.tensors[index];
      Table quantization = tensors[index].table(TensorField::Quantization);
      if (quantization.scalar<std::uint8_t>(QuantizationField::DetailsType) != 0)
        tensor.quantization = atPlace(text("tensor \"", tensor.name, "\""),
                                      [&] { return readBlocks(quantization, tensor, graph); });
    }
    graph.inputs = readTensorList(table, SubgraphField::Inputs, graph);
    graph.outputs = readTensorList(table, SubgraphField::Outputs, graph);
    for (const Table &op : table.tables(SubgraphField::Operators))
      graph.operators.push_back(atPlace(text("operator ", graph.operators.size()),
                                        [&] { return readOperator(op, codes, graph); }));
  }
  for (const Table &table : model.tables(ModelField::Signatures)) {
    auto index = table.scalar<std::uint32_t>(SignatureField::Subgraph);
    signatures.push_back({table.string(SignatureField::Name), index,
                          readPorts(table, SignatureField::Inputs, subgraph(index)),
                          readPorts(table, SignatureField::Outputs, subgraph(index))});
  }
}

Signature File::signature(const std::string &name) const {
  if (name.empty()) {
    const Subgraph &first = subgraph(0);
    auto portsOf = [&](const Ints &indices) {
      std::vector<Signature::Port> ports;
      for (std::int64_t index : indices)
        ports.push_back({first.tensors[index].name, index});
      return ports;
    };
    return {.inputs = portsOf(first.inputs), .outputs = portsOf(first.outputs)};
  }
  if (auto found = std::ranges::find(signatures, name, &Signature::name); found != signatures.end())
    return *found;
  std::string others;
  for (const Signature &other : signatures)
    others += text(others.empty() ? "; choose from \"" : ", \"", other.name, "\"");
  refuse("the file has no signature \"", name, "\"",
         others.empty() ? ", nor any other; do not ask for one" : others);
}

const Subgraph &File::subgraph(std::int64_t index) const {
  return entryOf(subgraphs, index, "subgraph");
}

static Array owning(DType dtype, Shape shape, std::vector<std::byte> elements) {
  auto owner = std::make_shared<std::vector<std::byte>>(std::move(elements));
  return {dtype, std::move(shape), *owner, owner};
}

/// The first element lies at the low end of a byte. Those of 2 bits become int8, since the opset
/// that is written has no such type.
static Array unpacked(const Array &packed, std::int64_t count) {
  int bits = infoOf(packed.dtype).bits;
  bool widens = packed.dtype == DType::Int2;
  std::vector<std::byte> elements(count);
  for (std::int64_t index = 0; index < count; ++index) {
    int element = std::to_integer<int>(packed.bytes[index * bits / 8]) >> (index * bits % 8);
    element &= (1 << bits) - 1;
    elements[index] = static_cast<std::byte>(widens ? (element ^ 2) - 2 : element);
  }
  return owning(widens ? DType::Int8 : packed.dtype, packed.shape, std::move(elements));
}

static Array densified(const Array &stored, const Table &sparsity) {
  std::int64_t width = infoOf(stored.dtype).bytes;
  Ints places = placesOfElements(sparsity, stored.shape, std::ssize(stored.bytes) / width);
  requireRoom("expanding a sparse tensor", elementCount(stored.shape) * width);
  std::vector<std::byte> elements(elementCount(stored.shape) * width);
  for (auto [index, place] : llvm::enumerate(places))
    std::memcpy(&elements[place * width], &stored.bytes[index * width], width);
  return owning(stored.dtype, stored.shape, std::move(elements));
}

Array File::arrayOf(const FileTensor &tensor) const {
  Array array{tensor.dtype(), tensor.shape, tensor.data, bytes};
  if (tensor.isComplex())
    array.shape.push_back(2);
  return atPlace(text("tensor \"", tensor.name, "\""), [&] {
    std::int64_t count = elementCount(array.shape), bits = infoOf(array.dtype).bits;
    if (tensor.sparsity && (bits < 8 || tensor.isComplex()))
      refuse("a sparse tensor of its type is not supported; convert the model with dense weights");
    if (tensor.sparsity)
      return densified(array, tensor.sparsity);
    std::int64_t needed = (count * bits + 7) / 8;
    if (std::ssize(array.bytes) < needed)
      refuseDamage(text("it holds ", array.bytes.size(), " bytes, but ", infoOf(array.dtype).name,
                        toString(array.shape), " takes ", needed));
    // As in LiteRT, a buffer may be longer than its tensor.
    array.bytes = array.bytes.first(needed);
    return bits < 8 ? unpacked(array, count) : array;
  });
}

} // namespace benday::formats::tflite
