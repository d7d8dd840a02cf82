#pragma once

#include <cstdint>
#include <memory>
#include <string>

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

  /// `optimize` is off for code that runs only once.
  std::unique_ptr<llvm::TargetMachine> createMachine(bool optimize) const;
};

} // namespace benday
