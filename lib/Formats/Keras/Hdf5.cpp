// This uses HDF5's C interface, since HighFive gives no say over the links that a path follows.

#include "Hdf5.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <hdf5.h>

#include <cstring>
#include <utility>

namespace benday::formats::keras {

/// Deflate cannot shrink data by more than this.
constexpr std::size_t kMaxCompression = 1032;

template <typename Status>
static Status checked(Status status) {
  if (status < 0)
    refuse("the HDF5 data is cut off or damaged; save or copy the model again");
  return status;
}

class Hdf5File::Handle {
public:
  Handle() = default;
  explicit Handle(hid_t opened) : id(checked(opened)) {}
  Handle(Handle &&other) noexcept : id(std::exchange(other.id, H5I_INVALID_HID)) {}
  Handle &operator=(Handle &&other) noexcept {
    std::swap(id, other.id);
    return *this;
  }
  ~Handle() {
    if (isValid())
      H5Idec_ref(id);
  }

  bool isValid() const { return id != H5I_INVALID_HID; }
  operator hid_t() const { return id; }

private:
  hid_t id = H5I_INVALID_HID;
};

static std::mutex libraryMutex;

Hdf5File::Hdf5File(std::string_view bytes) : lock(libraryMutex), unreadBytes(bytes.size()) {
  H5E_auto2_t printer = nullptr;
  void *printerData = nullptr;
  H5Eget_auto2(H5E_DEFAULT, &printer, &printerData);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  silence = {printerData, [printer](void *data) { H5Eset_auto2(H5E_DEFAULT, printer, data); }};

  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access, /*increment=*/1 << 16, /*backing_store=*/false));
  checked(H5Pset_file_image(access, const_cast<char *>(bytes.data()), bytes.size()));
  // The library wants a name that no file has.
  file = std::make_unique<Handle>(H5Fopen("/dev/null/image", H5F_ACC_RDONLY, access));
}

Hdf5File::~Hdf5File() = default;

Hdf5File::Handle Hdf5File::open(const std::string &path) const {
  Handle object(H5Oopen(*file, "/", H5P_DEFAULT));
  for (llvm::StringRef part : llvm::split(path, '/')) {
    if (part.empty())
      continue;
    std::string name = part.str();
    if (!checked(H5Lexists(object, name.c_str(), H5P_DEFAULT)))
      return {};
    H5L_info_t link;
    checked(H5Lget_info(object, name.c_str(), &link, H5P_DEFAULT));
    if (link.type != H5L_TYPE_HARD)
      refuse("\"", path, "\" is a link, which may lead to another file and is not followed; ",
             "save the model again with Keras");
    object = Handle(H5Oopen(object, name.c_str(), H5P_DEFAULT));
  }
  return object;
}

bool Hdf5File::has(const std::string &path) const { return open(path).isValid(); }

std::optional<std::vector<std::string>> Hdf5File::strings(const std::string &path,
                                                          const std::string &attribute) const {
  Handle object = open(path);
  if (!object.isValid() || !checked(H5Aexists(object, attribute.c_str())))
    return std::nullopt;
  Handle stored(H5Aopen(object, attribute.c_str(), H5P_DEFAULT));
  Handle type(H5Aget_type(stored));
  Handle space(H5Aget_space(stored));
  std::size_t count = checked(H5Sget_simple_extent_npoints(space));
  std::vector<std::string> result;
  if (count == 0) // An empty list has the type float64.
    return result;
  std::size_t width = H5Tget_size(type);
  if (H5Tget_class(type) != H5T_STRING || width == 0 || count > H5Aget_storage_size(stored) / width)
    refuse("the attribute \"", attribute, "\" is not text; save the model again with Keras");

  if (checked(H5Tis_variable_str(type))) {
    std::vector<char *> pointers(count);
    checked(H5Aread(stored, type, static_cast<void *>(pointers.data())));
    for (char *pointer : pointers) {
      result.emplace_back(pointer ? pointer : "");
      H5free_memory(pointer);
    }
    return result;
  }
  std::string padded(count * width, '\0');
  checked(H5Aread(stored, type, padded.data()));
  for (std::size_t start = 0; start < padded.size(); start += width)
    result.emplace_back(&padded[start], strnlen(&padded[start], width));
  return result;
}

/// Refuses data that needs another file or a plug-in. Returns whether it may be compressed.
static bool checkStorage(hid_t creation, const std::string &path) {
  if (H5Pget_layout(creation) == H5D_VIRTUAL || checked(H5Pget_external_count(creation)) > 0)
    refuse("the data of \"", path, "\" lies in another file, which is not opened; ",
           "save the model again with Keras");
  int filters = checked(H5Pget_nfilters(creation));
  for (int index = 0; index < filters; ++index) {
    H5Z_filter_t filter =
        H5Pget_filter2(creation, index, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE &&
        filter != H5Z_FILTER_FLETCHER32)
      refuse("\"", path, "\" is compressed with HDF5's filter ", filter,
             "; store it with gzip or without compression");
  }
  return filters > 0;
}

Array Hdf5File::floats(const std::string &path) {
  Handle dataset = open(path);
  if (!dataset.isValid() || H5Iget_type(dataset) != H5I_DATASET)
    refuse("the weights \"", path, "\" are missing; save the model again");
  bool isCompressed = checkStorage(Handle(H5Dget_create_plist(dataset)), path);
  Handle type(H5Dget_type(dataset));
  Handle space(H5Dget_space(dataset));
  // HDF5 has no bfloat16, so Keras stores it as pairs of bytes.
  H5T_class_t kind = H5Tget_class(type);
  bool isBFloat16 = kind == H5T_OPAQUE && H5Tget_size(type) == sizeof(std::uint16_t);
  if (kind != H5T_FLOAT && kind != H5T_INTEGER && !isBFloat16)
    refuse("the weights \"", path, "\" are not plain numbers; save the model in float32");
  std::vector<hsize_t> sizes(checked(H5Sget_simple_extent_ndims(space)));
  checked(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  Shape shape(sizes.begin(), sizes.end());

  // A few bytes can declare any size, or list one dataset any number of times.
  std::size_t count = elementCount(shape);
  std::size_t storedBytes = H5Dget_storage_size(dataset);
  if (storedBytes > unreadBytes || count > storedBytes * (isCompressed ? kMaxCompression : 1) /
                                               std::max<std::size_t>(H5Tget_size(type), 1))
    refuse("the weights \"", path, "\" have the shape ", toString(shape),
           ", but the file does not hold that much; save the model again");
  unreadBytes -= storedBytes;

  auto values = std::make_shared<std::vector<float>>(count);
  if (count > 0 && isBFloat16) {
    std::vector<std::uint16_t> upperHalves(count);
    checked(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, upperHalves.data()));
    std::ranges::transform(upperHalves, values->begin(),
                           [](std::uint32_t half) { return std::bit_cast<float>(half << 16); });
  } else if (count > 0) {
    checked(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values->data()));
  }
  return {DType::Float32, std::move(shape), std::as_bytes(std::span(*values)), values};
}

} // namespace benday::formats::keras
