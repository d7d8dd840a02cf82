#include "benday/Storage/Npz.h"

#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Regex.h"

#include <zip.h>

#include <algorithm>

namespace benday {

constexpr llvm::StringLiteral kNpyMagic = "\x93NUMPY";

/// The part of an .npy header, which is a Python dict, that the group in `pattern` matches.
static llvm::StringRef headerField(llvm::StringRef header, llvm::StringRef pattern) {
  llvm::SmallVector<llvm::StringRef> groups;
  if (!llvm::Regex(pattern).match(header, &groups))
    refuse("it is not a plain array; save it with numpy.savez");
  return groups[1];
}

/// NumPy saves a type that is not its own as mere bytes. Only bfloat16 can be told by their count.
static std::string typeCode(const DTypeInfo &info) {
  return text(info.isInNumpy() ? info.kind : 'V', info.bytes);
}

static std::string toRowMajor(llvm::StringRef columnMajor, const Shape &shape,
                              std::size_t elementBytes) {
  std::string result(columnMajor.size(), '\0');
  for (std::size_t from = 0; from < columnMajor.size() / elementBytes; ++from) {
    std::size_t to = 0;
    std::size_t rest = from;
    for (std::int64_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::copy_n(columnMajor.data() + from * elementBytes, elementBytes, &result[to * elementBytes]);
  }
  return result;
}

static Array parseNpy(llvm::StringRef file) {
  if (!file.consume_front(kNpyMagic) || file.size() < 6)
    refuse("it is not in NumPy's format; save it with numpy.savez");
  bool isVersion1 = file[0] == 1;
  std::size_t headerBytes = isVersion1 ? llvm::support::endian::read16le(file.data() + 2)
                                       : llvm::support::endian::read32le(file.data() + 2);
  file = file.substr(isVersion1 ? 4 : 6);
  llvm::StringRef header = file.take_front(headerBytes);

  llvm::StringRef code = headerField(header, "'descr': *'([<>|=][^']*)'");
  auto info = std::ranges::find(allDTypes(), code.drop_front().str(), typeCode);
  if (info == allDTypes().end() || typeCode(*info) == "V1")
    refuse("its type ", code.str(), " is not supported; save floats, integers or bools");

  Shape shape;
  for (llvm::StringRef size : llvm::split(headerField(header, R"('shape': *\(([0-9, ]*)\))"), ','))
    if (!size.trim().empty() && !llvm::to_integer(size.trim(), shape.emplace_back(), 10))
      refuse("its shape is damaged; save it again");

  std::string data = file.substr(headerBytes).str();
  if (std::ssize(data) != elementCount(shape) * info->bytes)
    refuse("its data does not fill the shape ", toString(shape), "; save it again");
  if (code.front() == '>')
    for (auto element = data.begin(); element != data.end(); element += info->bytes)
      std::reverse(element, element + info->bytes);
  if (headerField(header, "'fortran_order': *(True|False)") == "True")
    data = toRowMajor(data, shape, info->bytes);
  return Array::copyOf(info->dtype, std::move(shape), data.data());
}

static std::string serializeNpy(const Array &array) {
  std::string header =
      text("{'descr': '<", typeCode(infoOf(array.dtype)), "', 'fortran_order': False, 'shape': (");
  for (std::int64_t size : array.shape)
    header += text(size, ", ");
  header += ")}";
  // The data starts at a multiple of 64, after ten bytes of preamble and a closing newline.
  header.resize(llvm::alignTo(header.size() + 11, 64) - 11, ' ');
  header += '\n';
  std::string file = text(kNpyMagic.str(), '\1', '\0', static_cast<char>(header.size()),
                          static_cast<char>(header.size() >> 8), header);
  return file.append(reinterpret_cast<const char *>(array.bytes.data()), array.bytes.size());
}

using ZipSource = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using ZipArchive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

static ZipSource memorySource(std::string_view bytes) {
  return {zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free};
}

static ZipArchive openArchive(const ZipSource &source, int flags) {
  ZipArchive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) // It has taken the caller's reference.
    zip_source_keep(source.get());
  return archive;
}

/// Everything that `read(buffer, size)` yields. The sizes that an archive states may be wrong.
template <typename Read>
static std::string drain(const Read &read) {
  std::string bytes;
  std::vector<char> chunk(1 << 16);
  while (zip_int64_t count = read(chunk.data(), chunk.size())) {
    if (count < 0)
      refuse("its data is damaged; save it again");
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

NamedArrays readNpz(const std::string &path) {
  std::string bytes = readFile(path);
  ZipSource source = memorySource(bytes);
  ZipArchive archive = openArchive(source, ZIP_RDONLY);
  if (!archive || bytes.empty())
    refuse(path, ": the file is cut off or not an .npz archive; write it with numpy.savez");

  NamedArrays arrays;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    llvm::StringRef name = zip_get_name(archive.get(), i, 0);
    name.consume_back(".npy");
    std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(zip_fopen_index(archive.get(), i, 0),
                                                              zip_fclose);
    atPlace(text(path, ": array \"", name.str(), "\""), [&] {
      if (!member)
        refuse(zip_strerror(archive.get()));
      arrays[name.str()] = parseNpy(
          drain([&](char *to, std::size_t size) { return zip_fread(member.get(), to, size); }));
    });
  }
  return arrays;
}

std::string serializeNpz(const std::vector<std::pair<std::string, Array>> &arrays) {
  std::map<std::string, std::string> members; // libzip reads them when the archive is closed.
  ZipSource source = memorySource({});
  ZipArchive archive = openArchive(source, ZIP_TRUNCATE);
  for (const auto &[name, array] : arrays) {
    auto [member, isNew] = members.try_emplace(name + ".npy", serializeNpy(array));
    if (!isNew) // A graph may list one tensor as two outputs.
      continue;
    zip_int64_t index = zip_file_add(archive.get(), member->first.c_str(),
                                     memorySource(member->second).release(), ZIP_FL_ENC_GUESS);
    // The first day that a zip file can tell, so that equal arrays give equal bytes.
    constexpr zip_uint16_t kNewYear1980 = (1 << 5) | 1;
    if (index < 0 || zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) < 0 ||
        zip_file_set_dostime(archive.get(), index, 0, kNewYear1980, 0) < 0)
      refuse("cannot store the array \"", name, "\": ", zip_strerror(archive.get()));
  }
  if (zip_close(archive.get()) < 0)
    refuse("cannot store the arrays: ", zip_strerror(archive.get()));
  std::ignore = archive.release(); // Closing has freed it.
  zip_source_open(source.get());
  return drain([&](char *to, std::size_t size) { return zip_source_read(source.get(), to, size); });
}

} // namespace benday
