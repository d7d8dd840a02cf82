#pragma once

#include "benday/Target/DotUnit.h"

#include <cstdint>

namespace benday {

/// All that planning knows of the CPU. The defaults are those of x86-64-v3.
struct Machine {
  /// 4 for a CPU without vectors.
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
  /// The most that the fastest cache of such a CPU holds.
  std::int64_t firstCacheBytes = std::int64_t{48} * 1024;
  const DotUnit *dotUnit = dotUnitNamed("avx2");
  /// How many products of bfloat16 a lane adds in one step.
  std::int64_t bfloatTerms = 1;
  /// Above 1, a sum would wait for widening its bfloat16 weights. Those that so many results read
  /// are then widened before it, once in each call.
  std::int64_t bfloatReaders = 1;
  /// The instructions that widen a vector of float16.
  std::int64_t halfOps = 1;
  /// Without vectors, sums of integers have only these, beside the addresses.
  std::int64_t integerRegisters = 26;
  /// The most vectors that one step of a sum may load. LLVM may start many of those loads at once.
  std::int64_t stepLoads = 1024;
  /// Of the widest float that the CPU computes with.
  std::int64_t floatBytes = 8;
  /// Of an address, and so of an index.
  std::int64_t addressBytes = 8;
  /// Gives each sum the tiling at this place among the cheapest, so that it can be timed.
  std::int64_t tilingRank = 1;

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
  /// And besides: for each line of a panel that crowds the first cache, and for each row beyond
  /// those whose memory the CPU follows well.
  double panelLineCycles = 0.15, extraRowCycles = 0.2;
  std::int64_t followedRows = 12;
  /// By how much a tile needs more accumulators than the latency alone asks for.
  double latencyFactor = 1;
  /// What a blend takes from the ports of the multiply-adds.
  double blendOps = 0.25;
  /// Factors on an estimate: for the lanes that a layer prefers, which keep neighbouring layers in
  /// one layout, and for each axis that the rows lie further out in memory.
  double preferredLanesFactor = 0.6, outerRowsFactor = 1.02;
  /// From the core's cache, from beyond it, and from memory.
  double cachedBytesPerCycle = 24, sharedBytesPerCycle = 8, memoryBytesPerCycle = 4;
  /// The least work that pays for waking a thread. In a recurrence the threads are awake already,
  /// and have their weights in their caches.
  double cyclesPerPart = 12000, cyclesPerPartOfStep = 6000;
  /// Winograd's transforms for one vector at one point, and the factor by which its short sums and
  /// few rows slow its products.
  double transformCycles = 5, shortProductFactor = 1.2;

  bool hasVectors() const { return vectorBytes > 4; }
  /// Without one, as on a microcontroller, a load is an instruction like any other.
  bool hasCache() const { return lineBytes > 4; }
  /// How many elements of this size a step takes.
  std::int64_t lanesOf(std::int64_t elementBytes) const {
    return hasVectors() ? vectorBytes / elementBytes : 1;
  }
  /// How many accumulators keep the ports busy.
  std::int64_t busyAccumulators() const { return ports * latency; }
};

} // namespace benday
