// benday's C++ interface, and its only public header. It needs C++17.
//
//     benday::Network net("ball.h5");
//     net.setInputUInt8(0);
//     net.compile();
//     std::copy_n(pixels, net.input(0).size(), net.input(0).data<std::uint8_t>());
//     net.run();
//     float score = net.output(0)[0];
//
// Every refusal is a std::runtime_error, whose text names the file, the cause and the remedy.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace benday { // NOLINT(modernize-concat-nested-namespaces): C++17 cannot, for an inline one.
inline namespace v1 {

namespace detail {

/// As NumPy describes a type: 'f', 'i', 'u' or 'b', and a size.
struct ElementType {
  char kind;
  std::size_t bytes;
};

template <typename T>
constexpr ElementType elementType() {
  static_assert(std::is_arithmetic_v<T>, "a tensor holds numbers or bools");
  if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>)
    return {'b', sizeof(T)};
  else if constexpr (std::is_floating_point_v<T>)
    return {'f', sizeof(T)};
  else
    return {std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
}

} // namespace detail

/// The integers of a quantised tensor stand for (integer - zeroPoint) * scale.
struct Quantization {
  float scale;
  std::int64_t zeroPoint;
};

/// An input or output of a network, which owns it. Its elements are dense, row-major and at first
/// zero, and stay at one address until the network is compiled again or destroyed. Where sizes are
/// left to run time, an input's shape follows `setSize`, and an output's follows each `run`.
class Tensor {
public:
  Tensor(const Tensor &) = delete;
  Tensor &operator=(const Tensor &) = delete;
  ~Tensor();

  const std::string &name() const { return tensorName; }
  const std::vector<std::int64_t> &shape() const { return sizes; }
  /// The count of elements.
  std::size_t size() const { return count; }
  /// NumPy's name for the type of the elements, such as "float32".
  std::string type() const;
  /// Empty unless the file gives the tensor a scale.
  const std::optional<Quantization> &quantization() const { return meaning; }

  /// Refuses a `T` that is not the type of the elements.
  template <typename T = float>
  T *data() const {
    constexpr detail::ElementType wanted = detail::elementType<T>();
    if (wanted.kind != element.kind || wanted.bytes != element.bytes)
      refuseType(wanted);
    return static_cast<T *>(memory);
  }
  /// For a type that C++ lacks, such as float16.
  void *untypedData() const { return memory; }

  /// These three are for float32. An index counts through all axes, and is checked.
  float *begin() const { return data(); }
  float *end() const { return data() + count; }
  float &operator[](std::size_t index) const {
    if (index >= count)
      refuseIndex(index);
    return data()[index];
  }

private:
  friend class Network;

  Tensor(std::string label, std::string name, std::vector<std::int64_t> shape,
         detail::ElementType element);
  /// Within the memory that it has.
  void resize(std::size_t axis, std::int64_t length);
  [[noreturn]] void refuseType(detail::ElementType wanted) const;
  [[noreturn]] void refuseIndex(std::size_t index) const;

  std::string label;
  std::string tensorName;
  std::vector<std::int64_t> sizes;
  detail::ElementType element;
  std::size_t count;
  void *memory;
  std::optional<Quantization> meaning;
};

/// A model file, compiled for this CPU, with its tensors and its state. It serves one thread at a
/// time; `stream` makes another for each further thread.
class Network {
public:
  /// Reads an ONNX, Keras, TFLite, ncnn or NAM file.
  explicit Network(const std::filesystem::path &path);
  /// Reads that signature of a TFLite file.
  Network(const std::filesystem::path &path, const std::string &signature);
  Network(Network &&other) noexcept;
  Network &operator=(Network &&other) noexcept;
  ~Network();

  // Settings take effect at the next `compile`. An index counts the inputs of the file.

  /// The input arrives as bytes, which the code converts without scaling.
  void setInputUInt8(std::size_t index);
  void setInputUInt8(const std::string &name);
  /// For an input whose shape the file leaves open. An open batch axis is otherwise 1.
  void setInputShape(std::size_t index, const std::vector<std::int64_t> &shape);
  void setInputShape(const std::string &name, const std::vector<std::int64_t> &shape);
  /// As `setInputShape`, but an axis such as "steps:512" is left to run time, up to that bound.
  void setInputAxes(std::size_t index, const std::vector<std::string> &axes);
  void setInputAxes(const std::string &name, const std::vector<std::string> &axes);
  /// The most that a size can be: an axis that the file names, which is then left to run time, or
  /// one that the data decides.
  void setBound(const std::string &size, std::int64_t bound);
  /// Fixes an input, which then has no tensor. `T` must be its type.
  template <typename T>
  void setConstant(const std::string &input, const std::vector<T> &values) {
    auto dense = std::make_unique<T[]>(values.size()); // NOLINT: a vector of bools is not dense.
    std::copy(values.begin(), values.end(), dense.get());
    setConstant(input, detail::elementType<T>(), dense.get(), values.size());
  }
  /// Any tensors of the graph, in place of its outputs.
  void setOutputs(const std::vector<std::string> &names);
  /// Keeps `output` as the `input` of the next run, starting from zeros. Neither has a tensor.
  void carry(const std::string &output, const std::string &input);
  /// Keeps what the layers along time need from one run to the next.
  void carryAll();
  void setThreads(int count);
  /// With "bfloat16", products may round their operands to that. The default is "float32".
  void setPrecision(const std::string &name);
  /// Starts the series of random numbers, of which each run draws new ones.
  void setSeed(std::uint64_t seed);

  /// Makes the code, new tensors and a new state. After a refusal, the old ones are still there.
  void compile();
  bool isCompiled() const;

  // The rest need a compiled network.

  std::size_t inputCount() const;
  std::size_t outputCount() const;
  Tensor &input(std::size_t index) const;
  Tensor &input(const std::string &name) const;
  Tensor &output(std::size_t index) const;
  Tensor &output(const std::string &name) const;

  /// Gives a size that is left to run time its value for the runs that follow. At first it is at
  /// its bound. Fill the inputs afterwards, since they are dense at their new shapes.
  void setSize(const std::string &size, std::int64_t value);
  /// Computes the outputs, and leaves the inputs as they are.
  void run();
  /// Returns the carried state to its start.
  void reset();
  /// By how many of its steps the first output of a stream lags behind that of one whole run.
  std::int64_t delay() const;
  /// A network with the same code, and with tensors, a new state and random numbers of its own.
  Network stream() const;

private:
  struct Settings;
  struct Running;

  explicit Network(std::unique_ptr<Settings> settings);
  void setConstant(const std::string &input, detail::ElementType type, const void *values,
                   std::size_t count);
  Settings &settings() const;
  Running &running() const;

  std::unique_ptr<Settings> chosen;
  std::unique_ptr<Running> compiled;
};

} // namespace v1
} // namespace benday
