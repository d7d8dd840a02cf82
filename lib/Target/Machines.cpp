#include "Machines.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/TargetParser/Triple.h"

namespace benday {

namespace {

struct Row {
  llvm::Triple::ArchType architecture;
  const char *feature;
  Machine machine;
};

constexpr int64_t kKiB = 1024;

/// It runs one instruction at a time, from memory that has no cache.
constexpr Machine kCortexM{.vectorBytes = 4,
                           .registers = 28,
                           .cacheBytes = 1024 * 1024 * kKiB,
                           .unrolledSteps = 4,
                           .lineBytes = 4,
                           .ports = 1,
                           .latency = 1,
                           .integerRegisters = 10,
                           .floatBytes = 4,
                           .panelTerms = 1024 * kKiB,
                           .vectorLoadCycles = 1,
                           .scalarLoadCycles = 1,
                           .lineCycles = 0.01,
                           .stepCycles = 1};

/// The first row whose feature the CPU has is the one that counts.
constexpr auto kRows = std::to_array<Row>({
    // One core of AMD's draws more from the memory than one of Intel's servers.
    {llvm::Triple::x86_64,
     "+avx512vl,+sse4a",
     {.vectorBytes = 64, .registers = 32, .cacheBytes = 1024 * kKiB, .memoryBytesPerCycle = 8}},
    {llvm::Triple::x86_64, "+avx512vl", {64, 32, 1024 * kKiB}},
    // Only whole vectors can use the upper 16 registers.
    {llvm::Triple::x86_64, "+avx512f", {64, 16, 512 * kKiB}},
    // Its multiply-add may write any register, and in an unrolled loop LLVM runs out of them.
    {llvm::Triple::x86_64, "+fma4", {32, 15, 512 * kKiB}},
    // Beside a step of twelve FMAs, counting the loop would take a sixth of the instructions.
    {llvm::Triple::x86_64, "+fma", {32, 16, 512 * kKiB, 4}},
    // Without FMA, one of the 16 registers holds each product.
    {llvm::Triple::x86_64, "+avx", {32, 15, 512 * kKiB}},
    // SSE also takes a shuffle to fill a vector with one number.
    {llvm::Triple::x86_64,
     "+sse2",
     {.vectorBytes = 16,
      .registers = 15,
      .cacheBytes = 256 * kKiB,
      .scalarLoadCycles = 0.3,
      .transformCycles = 3.5}},
    // For a core that runs in order, LLVM starts loads early, into two more registers.
    {llvm::Triple::aarch64,
     "+neon",
     {.vectorBytes = 16, .registers = 30, .cacheBytes = 256 * kKiB, .stepLoads = 16}},
    {llvm::Triple::arm,
     "+neon",
     {.vectorBytes = 16, .registers = 14, .cacheBytes = 128 * kKiB, .stepLoads = 8}},
    // The engine keeps some of the host's registers for itself.
    // A module is downloaded, so Winograd's larger code and weights must gain much.
    {llvm::Triple::wasm32,
     "+simd128",
     {.vectorBytes = 16,
      .registers = 14,
      .cacheBytes = 256 * kKiB,
      .cachedBytesPerCycle = 4,
      .transformCycles = 10}},
    {llvm::Triple::riscv64, "+d", {4, 32, 256 * kKiB}},
    {llvm::Triple::thumb, "+dsp", kCortexM},
});

} // namespace

std::optional<Machine> machineFor(const Target &target) {
  constexpr int64_t kWrittenOutHalfOps = 14, kReadersOfWidened = 32;
  constexpr double kLatencyOfFma = 1.125;
  llvm::Triple triple(target.triple);
  const Row *row = llvm::find_if(kRows, [&](const Row &each) {
    return each.architecture == triple.getArch() && target.has(each.feature);
  });
  if (row == kRows.end())
    return std::nullopt;
  Machine machine = row->machine;
  machine.addressBytes = triple.getArchPointerBitWidth() / 8;
  machine.dotUnit = &*llvm::find_if(kDotUnits, [&](const DotUnit &unit) {
    return llvm::Triple::getArchTypeName(triple.getArch()).str() == unit.architecture &&
           target.has(std::string(unit.feature));
  });
  if (triple.isX86() ? target.has("+avx512bf16,+avx512vl")
                     : triple.isAArch64() && target.has("+bf16"))
    machine.bfloatTerms = 2;
  // Eight sums fill the ports of the multiply-adds only if none is ever late.
  if (triple.isX86() && target.has("+fma"))
    machine.latencyFactor = kLatencyOfFma;
  if (triple.isX86() && !target.has("+avx2"))
    machine.bfloatReaders = kReadersOfWidened;
  if (!target.abi.convertsHalves)
    machine.halfOps = kWrittenOutHalfOps;
  return machine;
}

} // namespace benday
