#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace benday {

/// What tile shapes are chosen from.
struct VectorUnit {
  std::int64_t vectorBytes = 32;
  std::int64_t registers = 16;
  /// Of the largest cache that one core has to itself.
  std::int64_t cacheBytes = std::int64_t{512} * 1024;
  /// How many steps of a long sum go in one trip of its loop.
  std::int64_t unrolledSteps = 1;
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
  VectorUnit unit;

  /// An empty `triple` is this host's. An empty `cpu` is this host's too, or with a `triple` that
  /// target's baseline. Refuses what LLVM or the table of vector units does not know.
  static Target named(const std::string &triple = "", const std::string &cpu = "");

  /// Whether the CPU has a feature, by LLVM's name for it, such as "+fma".
  bool has(const std::string &feature) const;
  /// How an x86 CPU shows that it has every extension that the code may use.
  std::vector<CpuidBits> requiredCpuidBits() const;

  /// `optimize` is off for code that runs only once.
  std::unique_ptr<llvm::TargetMachine> createMachine(bool optimize) const;
};

/// Refuses a pass's option that is the size of no vector.
void requireVectorBytes(int64_t bytes);

} // namespace benday
