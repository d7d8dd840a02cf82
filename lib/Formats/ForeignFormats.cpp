#include "ForeignFormats.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Path.h"

#include <filesystem>

namespace benday::formats {

using llvm::StringRef;

namespace {

struct ForeignFormat {
  const char *description;
  const char *remedy;
  /// Whether the bytes show this format. Null if they cannot.
  bool (*matches)(StringRef bytes) = nullptr;
  /// The extensions that suggest it where the bytes tell nothing.
  std::vector<StringRef> extensions = {};
};

} // namespace

constexpr const char *kFromSource = "export the model that it was made from as ONNX";
constexpr const char *kFromCoreMl =
    "convert it with onnxmltools, or export the model that it was made from as ONNX";
constexpr const char *kFromWeights =
    "load it into its model in PyTorch or Keras, and write that with torch.onnx.export or "
    "model.save";

static StringRef headOf(StringRef bytes) { return bytes.take_front(4096); }

/// A zip archive names its first member at its start, and all of them at its end.
static bool isZipWith(StringRef bytes, StringRef member) {
  return bytes.starts_with("PK\3\4") &&
         (headOf(bytes).contains(member) || bytes.take_back(1 << 20).contains(member));
}

static bool isFlatBuffer(StringRef bytes, StringRef identifier) {
  return bytes.substr(4).starts_with(identifier);
}

static bool isSafetensors(StringRef bytes) {
  return bytes.substr(8).starts_with("{") &&
         llvm::support::endian::read64le(bytes.data()) <= bytes.size() - 8;
}

static bool isPickle(StringRef bytes) {
  return bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

static bool isArchive(StringRef bytes) {
  return bytes.substr(257).starts_with("ustar") ||
         llvm::any_of(std::array{"PK\3\4", "\x1f\x8b", "BZh", "\3757zXZ", "7z\xbc\xaf",
                                 "\x28\xb5\x2f\xfd", "Rar!"},
                      [&](StringRef mark) { return bytes.starts_with(mark); });
}

static bool isTextWith(StringRef bytes, StringRef start, StringRef word) {
  return headOf(bytes).ltrim().starts_with_insensitive(start) && headOf(bytes).contains(word);
}

/// Whether they start as a model of ONNX does: with the format's version, and then the tool's name
/// or the graph.
static bool startsLikeOnnx(StringRef bytes) {
  return bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] >= 3 &&
         (bytes[2] == '\x12' || bytes[2] == '\x3a');
}

/// The first that matches counts, so the special stands before the general.
static const std::vector<ForeignFormat> &foreignFormats() {
  static const std::vector<ForeignFormat> kFormats = {
      {"a Keras archive", "give its path, with the extension .keras",
       [](StringRef bytes) { return isZipWith(bytes, "model.weights.h5"); }},
      {"an HDF5 file", "if it holds a Keras model, give its path, with the extension .h5",
       [](StringRef bytes) { return bytes.starts_with("\x89HDF\r\n"); }},
      {"the layers of an ncnn model", "give its path, with the extension .param",
       [](StringRef bytes) { return headOf(bytes).ltrim().starts_with("7767517"); }},
      {"a TensorFlow Lite model", "give its path, with the extension .tflite",
       [](StringRef bytes) { return isFlatBuffer(bytes, "TFL3"); }},
      {"ONNX's text syntax", "give its path, with the extension .onnxtxt",
       [](StringRef bytes) { return isTextWith(bytes, "<", "ir_version:"); }},
      {"the layers of an ncnn model in binary form", "give the text .param that it was made from",
       [](StringRef bytes) { return bytes.starts_with("\xdd\x85\x76"); }},

      {"a program from torch.export, which only PyTorch opens",
       "in Python, give its path, with the extension .pt2, to benday.compile or benday.convert",
       [](StringRef bytes) { return isZipWith(bytes, "/archive_format"); },
       {".pt2"}},
      {"a TorchScript model of PyTorch",
       "load it in PyTorch, and write it with torch.onnx.export",
       [](StringRef bytes) { return isZipWith(bytes, "/constants.pkl"); },
       {".ptl", ".torchscript"}},
      {"a PyTorch checkpoint",
       "load it into its module in PyTorch, and give that to benday.compile or torch.onnx.export",
       [](StringRef bytes) {
         constexpr StringRef kOldMark = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20";
         return isZipWith(bytes, "/data.pkl") ||
                (isPickle(bytes) && bytes.take_front(32).contains(kOldMark));
       },
       {".pt", ".pth"}},
      {"a safetensors file, which holds weights alone",
       kFromWeights,
       isSafetensors,
       {".safetensors"}},
      {"a GGUF file of llama.cpp",
       kFromSource,
       [](StringRef bytes) { return bytes.starts_with("GGUF"); },
       {".gguf"}},
      {"a model in ONNX Runtime's own format",
       "give the .onnx file that it was made from",
       [](StringRef bytes) { return isFlatBuffer(bytes, "ORTM"); },
       {".ort"}},
      {"an ExecuTorch program",
       kFromSource,
       [](StringRef bytes) { return isFlatBuffer(bytes, "ET12"); },
       {".pte"}},
      {"NumPy's arrays, and no model",
       "give the model's file; benday run takes arrays with --inputs",
       [](StringRef bytes) { return bytes.starts_with("\x93NUMPY") || isZipWith(bytes, ".npy"); },
       {".npy", ".npz"}},
      {"a pickle of Python objects, which is never run",
       "load it in Python, and export the model as ONNX",
       isPickle,
       {".pkl", ".joblib"}},
      {"an archive or a compressed file", "unpack it, and give the model's file", isArchive},
      {"a web page", "download the model's file itself",
       [](StringRef bytes) { return isTextWith(bytes, "<!doctype html", ">"); }},
      {"an OpenVINO model", kFromSource,
       [](StringRef bytes) { return isTextWith(bytes, "<", "<net "); }},
      {"the JSON config of a model, without its weights", kFromWeights,
       [](StringRef bytes) { return isTextWith(bytes, "{", "\"class_name\""); }},

      // A message of Protocol Buffers has no mark of its kind. Both of these start with field 1.
      {"a TensorFlow graph",
       "convert it with python -m tf2onnx.convert --graphdef",
       [](StringRef bytes) {
         return bytes.starts_with("\n") && headOf(bytes).contains("\x12\x0bPlaceholder");
       },
       {".pb", ".pbtxt"}},
      {"a Caffe model",
       "convert it with ncnn's caffe2ncnn, and give the .param file",
       nullptr,
       {".caffemodel", ".prototxt"}},
      {"a Core ML model", kFromCoreMl, nullptr, {".mlmodel"}},
      {"a checkpoint, which holds weights alone",
       kFromWeights,
       nullptr,
       {".ckpt", ".index", ".data-00000-of-00001"}},
      {"a PaddlePaddle model",
       "convert it with paddle2onnx",
       nullptr,
       {".pdmodel", ".pdiparams", ".pdparams"}},
      {"a Darknet model",
       "convert it with ncnn's darknet2ncnn, and give the .param file",
       nullptr,
       {".cfg", ".weights"}},
      {"a TensorRT engine", kFromSource, nullptr, {".engine", ".plan", ".trt"}},
      {"an MNN model", kFromSource, nullptr, {".mnn"}},
      {"a file of weights alone",
       "give the .onnx or .param file that lists its layers",
       nullptr,
       {".bin", ".data", ".onnx_data"}}};
  return kFormats;
}

[[noreturn]] static void refuseAs(const ForeignFormat &format, const std::string &label) {
  refuse(label, ": this seems to be ", format.description, "; ", format.remedy);
}

void refuseLfsPointer(std::string_view bytes, const std::string &label) {
  if (StringRef(bytes).starts_with("version ") && headOf(bytes).contains("\noid sha256:"))
    refuse(label, ": this is a Git LFS pointer, which only stands for the file; "
                  "fetch that with git lfs pull");
}

void refuseForeignFormat(std::string_view bytes, const std::string &label) {
  refuseLfsPointer(bytes, label);
  for (const ForeignFormat &format : foreignFormats())
    if (format.matches && format.matches(bytes))
      refuseAs(format, label);
  std::string extension = llvm::sys::path::extension(label).lower();
  // A Core ML model starts in the same way.
  if (startsLikeOnnx(bytes) && extension != ".mlmodel")
    return;
  for (const ForeignFormat &format : foreignFormats())
    if (llvm::is_contained(format.extensions, extension))
      refuseAs(format, label);
}

void refuseForeignFolder(const std::string &path) {
  namespace fs = std::filesystem;
  auto holds = [&](const char *name) {
    std::error_code absent;
    return fs::exists(fs::path(path).filename() == name ? fs::path(path) : fs::path(path) / name,
                      absent);
  };
  if (holds("saved_model.pb") || holds("saved_model.pbtxt"))
    refuse(path, ": this is a TensorFlow SavedModel, which holds a TensorFlow program rather ",
           "than layers; load it with Keras, and save it as a .keras or .h5 file");
  if (holds("Data/com.apple.CoreML") || holds("coremldata.bin"))
    refuseAs({"a Core ML package", kFromCoreMl}, path);
}

} // namespace benday::formats
