#pragma once

#include "benday/Target/Machine.h"

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace benday {

/// How code for a target meets its callers and its system.
struct Abi {
  /// The register that says how floating-point instructions round, trap and flush.
  enum class FloatMode : std::uint8_t { Mxcsr, Fpcr, Fpscr, Frm, None };

  FloatMode floatMode = FloatMode::Mxcsr;
  /// As lld's -m calls the architecture.
  const char *linkerMachine = "";
  /// LLVM's name of the way to pass floats, where the triple does not tell it.
  const char *convention = "";
  /// Whether the CPU has these. Without, they are written out.
  bool hasFma = true, convertsHalves = true, roundsToWhole = true;
  /// Whether the code may be loaded at any address.
  bool isPositionIndependent = true;
  bool hasUnwindTables = true;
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

  bool operator==(const CpuidBits &) const = default;
};

/// The CPU that code is generated for.
struct Target {
  std::string triple;
  std::string cpu;
  std::string features;
  /// The CPU for which LLVM orders the instructions, if that is another.
  std::string tunedFor;
  Machine machine;
  Abi abi;

  /// An empty `triple` is this host's. An empty `cpu` is this host's too, or with a `triple` that
  /// target's baseline. Refuses what LLVM or the table of vector units does not know.
  static Target named(const std::string &triple = "", const std::string &cpu = "");
  /// The same for one CPU, or for several of x86-64 with commas between them. The best comes first.
  static std::vector<Target> allNamed(const std::string &triple, const std::string &cpus);

  /// Whether the CPU has a feature, by LLVM's name for it, such as "+fma".
  bool has(const std::string &feature) const;
  /// How an x86 CPU shows that it has every extension that the code may use.
  std::vector<CpuidBits> requiredCpuidBits() const;

  /// `optimize` is off for code that runs only once.
  std::unique_ptr<llvm::TargetMachine> createBackend(bool optimize) const;
};

} // namespace benday
