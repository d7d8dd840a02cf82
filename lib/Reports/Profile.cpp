// Reading a clock around each kernel would cost more than many kernels do. A store does not.

#include "benday/Reports/Profile.h"

#include "benday/Object/Link.h"
#include "benday/Runtime/Executable.h"
#include "benday/Support/Resources.h"

#include "onnx/defs/parser.h"

#include <chrono>
#include <numeric>
#include <random>
#include <thread>

namespace benday {

using Clock = std::chrono::steady_clock;

static double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

namespace {

/// A compiled model with the memory for its tensors.
class Rehearsal {
public:
  Rehearsal(const CompiledObject &object, const NamedArrays &inputs)
      : executable(linkSharedLibrary(object.bytes), object.signature), context(executable) {
    const Signature &signature = object.signature;
    Shape bounds;
    for (const Symbol &symbol : std::span(signature.symbols).first(signature.givenSymbols()))
      bounds.push_back(symbol.bound);
    for (const TensorInfo &input : signature.inputs())
      fill(allocate(input), input, inputs);
    // The first calls find out how much room the data calls for.
    do {
      tensors.resize(signature.inputs().size());
      std::span<const std::int64_t> sizes = context.reserve(bounds);
      for (const TensorInfo &output : signature.outputs())
        allocate({output.name, output.dtype, signature.peakShape(output, sizes)});
    } while (!context.run(tensors.data()));
  }

  /// The time of one call, measured in bursts.
  std::vector<double> run(double duration) {
    constexpr double kBurstSeconds = 1e-4;
    std::vector<double> times;
    for (Clock::time_point start = Clock::now(); times.empty() || secondsSince(start) < duration;) {
      int calls = times.empty() ? 1 : 1 + static_cast<int>(kBurstSeconds / (times.back() + 1e-9));
      Clock::time_point before = Clock::now();
      for (int call = 0; call < calls; ++call)
        rehearse();
      times.push_back(secondsSince(before) / calls);
    }
    std::ranges::sort(times);
    return times;
  }

  Executable executable;
  Context context;

private:
  /// A cache that grows would soon be full, so each call finds it empty.
  void rehearse() {
    if (grows)
      context.reset();
    if (!context.run(tensors.data()))
      refuse("the data decides sizes that change from call to call, so no two calls are alike");
  }

  std::span<std::byte> allocate(const TensorInfo &tensor) {
    memory.emplace_back(tensor.mostBytes());
    tensors.push_back(memory.back().data());
    return memory.back();
  }

  void fill(std::span<std::byte> bytes, const TensorInfo &input, const NamedArrays &given) {
    if (auto found = given.find(input.name); found != given.end()) {
      if (found->second.dtype != input.dtype || found->second.shape != input.shape.most())
        refuse("input \"", input.name, "\" must be ", infoOf(input.dtype).name, " ",
               toString(input.shape.most()), "; give such an array");
      std::ranges::copy(found->second.bytes, bytes.begin());
    } else if (input.dtype == DType::Float32) {
      std::generate_n(reinterpret_cast<float *>(bytes.data()), bytes.size() / sizeof(float),
                      [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
    }
  }

  bool grows = llvm::any_of(executable.signature().states,
                            [](const StateSlot &slot) { return slot.growingAxis; });
  std::vector<std::vector<std::byte>> memory;
  std::vector<void *> tensors;
  std::minstd_rand random{std::random_device()()};
};

} // namespace

/// Its sizes fill whole tiles on every target.
static CompiledObject compilePeakProduct() {
  const char *source = R"(<ir_version: 8, opset_import: ["": 17]>
      peak (float[24, 64] x) => (float[24, 64] y) {
        first = Constant<value_float = 0.0>() count = Constant<value_float = 4096.0>()
        step = Constant<value_float = 1.0>() shape = Constant<value_ints = [64, 64]>()
        ramp = Range(first, count, step) w = Reshape(ramp, shape) y = MatMul(x, w)
      })";
  onnx::ModelProto model;
  if (!onnx::OnnxParser::Parse(model, source).IsOK())
    llvm_unreachable("the text is fixed");
  return compile(ModelFile::parse(model.SerializeAsString()), {});
}

Profile profile(const ModelFile &model, CompileOptions options, const NamedArrays &inputs,
                double duration) {
  for (const TensorInfo &input : model.inputs())
    if (inputs.contains(input.name))
      options.shapes.try_emplace(input.name, inputs.at(input.name).shape);
  if (!(duration > 0) || std::isinf(duration))
    refuse("cannot measure for ", duration, " seconds; give a time above 0");
  if (llvm::is_contained(options.cpu, ','))
    refuse("a profile is of the code for one CPU; name one, and not \"", options.cpu, "\"");
  options.marksKernels = true;
  CompiledObject object = compile(model, options);
  Rehearsal rehearsal(object, inputs);
  rehearsal.run(0);
  const auto &states = object.signature.states;
  auto marker = std::ranges::find(states, StateRole::Marker, &StateSlot::role);
  std::atomic_ref running(*reinterpret_cast<int64_t *>(rehearsal.context.bytesOf(*marker).data()));

  // A busy neighbour can slow the core for a while, so the peak is taken before and after.
  constexpr double kPeakFlops = 2.0 * 24 * 64 * 64;
  Rehearsal product(compilePeakProduct(), {});
  auto measurePeak = [&] {
    return options.threads * kPeakFlops / product.run(duration / 8).front();
  };
  double peak = measurePeak();

  std::vector<std::int64_t> samples(std::max<size_t>(object.sites.size(), 1));
  std::jthread sampler = startThread("profiling", [&](const std::stop_token &stop) {
    do {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      ++samples[running.load(std::memory_order_relaxed)];
    } while (!stop.stop_requested());
  });
  std::vector<double> times = rehearsal.run(duration);
  sampler.request_stop();
  sampler.join();

  Profile result{.seconds = times[times.size() / 2], .peak = std::max(peak, measurePeak())};
  double total = std::reduce(samples.begin(), samples.end());
  constexpr double kMissedSamples = 10;
  double flops = 0;
  for (auto [site, count] : llvm::zip(object.sites, samples)) {
    result.kernels.push_back({site, result.seconds * count / total, count});
    // A kernel that would have shown in many samples lies in a branch that was not taken.
    if (count == 0 && site.flops / result.peak > kMissedSamples * result.seconds / total)
      site.flops = result.kernels.back().site.flops = 0;
    flops += site.flops;
    if (count >= kReliableSamples)
      result.peak = std::max(result.peak, site.flops / result.kernels.back().seconds);
  }
  result.peak = std::max(result.peak, flops / result.seconds);
  return result;
}

} // namespace benday
