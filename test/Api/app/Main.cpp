// A user's program. It runs one scenario on one model, and prints what comes out.
#include <benday/Network.h>

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <numeric>
#include <thread>

using benday::Network;

static void print(const benday::Tensor &tensor) {
  for (float value : tensor)
    std::cout << value << ' ';
}

/// Fills the first input with 0, 1/8, 2/8 and so on.
static void step(Network &net) {
  for (std::size_t index = 0; index < net.input(0).size(); ++index)
    net.input(0)[index] = static_cast<float>(index) / 8;
  net.run();
  print(net.output(0));
}

static void bytes(Network &net) {
  net.setInputUInt8(0);
  net.compile();
  auto *pixels = net.input(0).data<std::uint8_t>();
  std::iota(pixels, pixels + net.input(0).size(), 200);
  net.run();
  print(net.output(0));
}

static void quantization(Network &net) {
  net.compile();
  const benday::Quantization &scheme = net.input(0).quantization().value();
  std::cout << scheme.scale << ' ' << scheme.zeroPoint << ' '
            << net.output(0).quantization().has_value();
}

static void streams(Network &net) {
  net.compile();
  step(net);
  Network other = net.stream();
  step(other);
  step(net);
  net.reset();
  step(net);
  net = std::move(other);
  step(net);
}

static void carriedPair(Network &net) {
  net.carry("next", "state");
  streams(net);
}

static void carriedLayers(Network &net) {
  net.setInputShape("in0", {2, 3});
  net.carryAll();
  streams(net);
}

static void delay(Network &net) {
  net.carryAll();
  net.compile();
  step(net);
  std::cout << net.delay();
}

static void randomNumbers(Network &net) {
  net.setSeed(7);
  net.compile();
  step(net);
  step(net);
  Network first = net.stream(), second = net.stream(), third = first.stream();
  for (Network *other : {&first, &second, &third}) {
    step(*other);
    step(*other);
  }
}

static void settings(Network &net) {
  net.setConstant<std::int64_t>("sizes", {-1, 2});
  net.setOutputs({"y", "sum"});
  net.setThreads(2);
  for (std::int64_t batch : {0, 3}) {
    if (batch > 0)
      net.setInputShape(0, {batch, 4});
    net.compile();
    std::fill(net.input("z").begin(), net.input("z").end(), 1);
    step(net);
    std::cout << net.inputCount() << ' ' << net.outputCount() << ' ';
    for (std::int64_t size : net.output("sum").shape())
      std::cout << size << ' ';
  }
}

static void report(const std::function<void()> &mistake) {
  try {
    mistake();
    std::cout << "accepted\n";
  } catch (const std::runtime_error &error) {
    std::cout << error.what() << '\n';
  }
}

static void sizes(Network &net) {
  net.setInputAxes("x", {"rows:4", "-1"});
  net.setBound("columns", 6);
  net.compile();
  const void *place = net.output(0).untypedData();
  for (std::int64_t rows : {4, 0, 2}) {
    net.setSize("rows", rows);
    net.setSize("columns", rows + 2);
    step(net);
    std::cout << net.input(0).shape()[1] << ' ' << net.output(0).shape()[0] << ' '
              << (net.output(0).untypedData() == place) << ' ';
  }
  std::cout << '\n';
  report([&] { net.setSize("rows", 5); });
  report([&] { net.setSize("row", 1); });
  report([&] { net.setBound("columns", 0); });
  report([&] { net.setInputAxes(0, {"rows", "2"}); });
}

static void mistakes(Network &net) {
  report([] { Network("absent.onnx"); });
  report([&] { net.run(); });
  report([&] { net.setInputUInt8(7); });
  report([&] { net.setInputShape("q", {1}); });
  report([&] { net.setInputShape(0, {-1}); });
  report([&] { net.setThreads(0); });
  report([&] { net.setConstant<float>("sizes", {2}); });
  report([&] { net.compile(); });
  net.setInputShape("x", {1, 4});
  report([&] { net.compile(); });
  net.setConstant<std::int64_t>("sizes", {0});
  net.compile();
  report([&] { net.output(1); });
  report([&] { net.input("sizes"); });
  report([&] { net.input("index")[0] = 1; });
  report([&] { net.input(0)[4] = 1; });
  *net.input("index").data<std::int64_t>() = 4;
  report([&] { net.run(); });
  net.setOutputs({"absent"});
  report([&] { net.compile(); });
  Network moved = std::move(net);
  report([&] { net.run(); });

  *moved.input("index").data<std::int64_t>() = 3;
  step(moved);
}

static void printMappingsOfCode() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("memfd:benday") != std::string::npos;
  std::cout << count << ' ';
}

static void lifetimes(Network &net) {
  printMappingsOfCode();
  net.compile();
  printMappingsOfCode();
  for (int turn = 0; turn < 3; ++turn)
    net.compile();
  printMappingsOfCode();
  {
    Network survivor = net.stream();
    {
      Network dropped = std::move(net);
    }
    survivor.run();
    printMappingsOfCode();
  }
  printMappingsOfCode();
}

static void shortOfMemory(Network &net) {
  for (rlim_t spareMiB = 0;; spareMiB += 12) {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    rlimit limit{pages * getpagesize() + (spareMiB << 20), RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
    try {
      net.compile();
      return step(net);
    } catch (const std::bad_alloc &) {
      std::cout << "short ";
    }
  }
}

/// The last of this program to be destroyed. It gives other threads time to trip over the exit.
static bool lingers = false;
static const struct Linger {
  ~Linger() { std::this_thread::sleep_for(std::chrono::milliseconds(lingers ? 500 : 0)); }
} kLinger;

static void exitWhileBusy(Network &net) {
  static std::atomic<bool> hasRun = false;
  net.setThreads(2);
  net.compile();
  std::thread([own = net.stream()]() mutable {
    for (;; hasRun = true)
      own.run();
  }).detach();
  std::thread([own = net.stream()]() mutable {
    for (;;)
      own.compile();
  }).detach();
  while (!hasRun)
    std::this_thread::yield();
  lingers = true;
}

int main(int argc, char **argv) {
  const std::map<std::string, void (*)(Network &)> scenarios{{"bytes", bytes},
                                                             {"carried pair", carriedPair},
                                                             {"carried layers", carriedLayers},
                                                             {"delay", delay},
                                                             {"quantization", quantization},
                                                             {"random numbers", randomNumbers},
                                                             {"settings", settings},
                                                             {"sizes", sizes},
                                                             {"mistakes", mistakes},
                                                             {"lifetimes", lifetimes},
                                                             {"short of memory", shortOfMemory},
                                                             {"exit while busy", exitWhileBusy}};
  std::cout.precision(9);
  Network net = argc > 3 ? Network(argv[2], argv[3]) : Network(argv[2]);
  scenarios.at(argv[1])(net);
}
