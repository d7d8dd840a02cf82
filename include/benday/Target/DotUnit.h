#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace benday {

/// How a CPU multiplies small integers: each 32-bit lane adds several exact products in one step.
/// The weights are signed bytes.
struct DotUnit {
  enum class Instruction : std::uint8_t {
    Vnni,       ///< vpdpbusd, and for 16-bit parts vpdpwssd.
    Pmaddwd,    ///< Or WebAssembly's like, and an addition. pmaddubsw would saturate.
    Sdot,       ///< Arm's dot product.
    SmullAdalp, ///< Products of bytes in 16 bits, of which neighbours are then added.
    Smlad,      ///< Two of these, on the even and on the odd bytes of a register.
    Plain       ///< A multiplication and an addition for each term.
  };
  enum class Activations : std::uint8_t { UnsignedBytes, SignedBytes, Shorts };

  std::string_view name;
  /// LLVM's names of the architecture, and of what the CPU must have.
  std::string_view architecture, feature;
  Instruction instruction;
  std::int64_t terms;
  Activations activations;
  /// Of the longest vector that the instruction takes.
  std::int64_t mostBytes;

  /// Whether a product needs a register of its own before it is added.
  constexpr bool addsApart() const {
    return instruction == Instruction::Pmaddwd || instruction == Instruction::SmullAdalp;
  }
  /// Into how many registers a word is unpacked, each of which has a multiplication of its own.
  constexpr std::int64_t parts() const {
    return instruction == Instruction::Smlad ? 2 : instruction == Instruction::Plain ? terms : 1;
  }
  /// Whether pairs of 16-bit parts multiply faster than whole lanes do.
  constexpr bool takesShorts() const {
    return instruction == Instruction::Vnni || instruction == Instruction::Pmaddwd;
  }
};

/// The first whose feature the CPU has is the one that counts.
inline constexpr std::array kDotUnits = [] {
  using enum DotUnit::Instruction;
  using enum DotUnit::Activations;
  return std::to_array<DotUnit>({
      {"avx512-vnni", "x86_64", "+avx512vnni,+avx512vl", Vnni, 4, UnsignedBytes, 64},
      {"avx512", "x86_64", "+avx512bw", Pmaddwd, 2, Shorts, 64},
      {"avx-vnni", "x86_64", "+avxvnni", Vnni, 4, UnsignedBytes, 32},
      {"avx2", "x86_64", "+avx2", Pmaddwd, 2, Shorts, 32},
      {"sse2", "x86_64", "+sse2", Pmaddwd, 2, Shorts, 16},
      {"neon-dot", "aarch64", "+dotprod", Sdot, 4, SignedBytes, 16},
      {"neon", "aarch64", "+neon", SmullAdalp, 2, SignedBytes, 16},
      {"neon32", "arm", "+neon", SmullAdalp, 2, SignedBytes, 16},
      {"simd128", "wasm32", "+simd128", Pmaddwd, 2, Shorts, 16},
      {"dsp", "thumb", "+dsp", Smlad, 4, SignedBytes, 4},
      {"plain", "riscv64", "+m", Plain, 4, SignedBytes, 4},
  });
}();

/// Null if there is none.
constexpr const DotUnit *dotUnitNamed(std::string_view name) {
  for (const DotUnit &unit : kDotUnits)
    if (unit.name == name)
      return &unit;
  return nullptr;
}

} // namespace benday
