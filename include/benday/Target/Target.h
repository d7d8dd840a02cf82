#pragma once

#include "benday/Target/DotUnit.h"

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace benday {

/// All that planning knows of the CPU. The defaults are those of x86-64-v3.
struct Machine {
  std::int64_t vectorBytes = 32;
  std::int64_t registers = 16;
  /// Of the largest cache that one core has to itself.
  std::int64_t cacheBytes = std::int64_t{512} * 1024;
  /// How many steps of a long sum go in one trip of its loop.
  std::int64_t unrolledSteps = 1;
  std::int64_t threads = 1;
  std::int64_t lineBytes = 64;
  /// For loads, and as many again for arithmetic.
  std::int64_t ports = 2;
  /// Of a multiply-add, in cycles.
  std::int64_t latency = 4;
  const DotUnit *dotUnit = dotUnitNamed("avx2");
  /// The instructions that widen a vector of float16.
  std::int64_t halfOps = 1;

  // The rest are fitted to measurements.

  /// The instructions of exp or tanh, and what a division, a root or a gather costs in such.
  std::int64_t polynomialOps = 24, divisionOps = 8;
  /// Rows this far apart fall into few sets of the cache, which matters after so many reads.
  std::int64_t farBytes = 512, manyReads = 48;
  /// With a tile four vectors wide, a panel of so many terms takes a sixth of the cache.
  std::int64_t panelTerms = 640;
  /// What it costs to enter a tile's loops, and to merge the lanes of one vector.
  double tileCycles = 12, horizontalCycles = 6;
  /// What a step of a sum costs beyond its busiest port: for each load of a vector or a scalar, for
  /// each line of a row, and in any case.
  double vectorLoadCycles = 0.1, scalarLoadCycles = 0.06, lineCycles = 0.25, stepCycles = 0.1;
  /// Factors on an estimate: for the lanes that a layer prefers, which keep neighbouring layers in
  /// one layout, and for each axis that the rows lie further out in memory.
  double preferredLanesFactor = 0.6, outerRowsFactor = 1.02;
  /// From beyond the core's cache, and from memory.
  double sharedBytesPerCycle = 8, memoryBytesPerCycle = 4;
  /// The least work that pays for waking a thread. In a recurrence the threads are awake already,
  /// and have their weights in their caches.
  double cyclesPerPart = 12000, cyclesPerPartOfStep = 6000;
  /// Winograd's transforms for one vector at one point, and the factor by which its short sums and
  /// few rows slow its products.
  double transformCycles = 10, shortProductFactor = 1.2;

  /// How many accumulators keep the ports busy.
  std::int64_t busyAccumulators() const { return ports * latency; }
};

/// How code for a target meets its callers and its system.
struct Abi {
  /// The register that says how floating-point instructions round, trap and flush.
  enum class FloatMode : std::uint8_t { Mxcsr, Fpcr };

  int pointerBytes = 8;
  FloatMode floatMode = FloatMode::Mxcsr;
  /// As lld's -m calls the architecture.
  const char *linkerMachine = "";
  /// Whether the CPU has these. Without, they are written out.
  bool hasFma = true, convertsHalves = true;
  /// Whether the code may be loaded at any address.
  bool isPositionIndependent = true;
  /// Whether the system's tools walk the stack by frame pointers.
  bool keepsFramePointers = false;
  /// Whether constants can lie beyond the reach of 32-bit offsets.
  bool hasLargeSections = false;
};

/// Bits that x86's `cpuid` must set in one of its results.
struct CpuidBits {
  enum Register : std::uint8_t { Eax, Ebx, Ecx, Edx };

  std::uint32_t leaf = 0;
  std::uint32_t subleaf = 0;
  Register result = Eax;
  std::uint32_t mask = 0;
};

/// The CPU that code is generated for.
struct Target {
  std::string triple;
  std::string cpu;
  std::string features;
  Machine machine;
  Abi abi;

  /// An empty `triple` is this host's. An empty `cpu` is this host's too, or with a `triple` that
  /// target's baseline. Refuses what LLVM or the table of vector units does not know.
  static Target named(const std::string &triple = "", const std::string &cpu = "");

  /// Whether the CPU has a feature, by LLVM's name for it, such as "+fma".
  bool has(const std::string &feature) const;
  /// How an x86 CPU shows that it has every extension that the code may use.
  std::vector<CpuidBits> requiredCpuidBits() const;

  /// `optimize` is off for code that runs only once.
  std::unique_ptr<llvm::TargetMachine> createBackend(bool optimize) const;
};

} // namespace benday
