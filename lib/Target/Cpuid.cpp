// Where x86's `cpuid` reports the extensions that LLVM selects for plain arithmetic. Those that
// only intrinsics reach, such as AES, are not here: a virtual machine may hide them, and no harm is
// done.
#include "benday/Target/Target.h"

#include <array>

namespace benday {

namespace {

struct Extension {
  const char *feature;
  std::uint32_t leaf;
  std::uint32_t subleaf;
  CpuidBits::Register result;
  int bit;
};

using enum CpuidBits::Register;
constexpr std::uint32_t kExtended = 0x80000001;

constexpr auto kExtensions = std::to_array<Extension>({
    {"+sse3", 1, 0, Ecx, 0},
    {"+ssse3", 1, 0, Ecx, 9},
    {"+fma", 1, 0, Ecx, 12},
    {"+sse4.1", 1, 0, Ecx, 19},
    {"+sse4.2", 1, 0, Ecx, 20},
    {"+movbe", 1, 0, Ecx, 22},
    {"+popcnt", 1, 0, Ecx, 23},
    {"+avx", 1, 0, Ecx, 27}, // OSXSAVE: `xgetbv` can tell whether the system saves the registers.
    {"+avx", 1, 0, Ecx, 28},
    {"+f16c", 1, 0, Ecx, 29},
    {"+bmi", 7, 0, Ebx, 3},
    {"+avx2", 7, 0, Ebx, 5},
    {"+bmi2", 7, 0, Ebx, 8},
    {"+avx512f", 7, 0, Ebx, 16},
    {"+avx512dq", 7, 0, Ebx, 17},
    {"+avx512ifma", 7, 0, Ebx, 21},
    {"+avx512cd", 7, 0, Ebx, 28},
    {"+avx512bw", 7, 0, Ebx, 30},
    {"+avx512vl", 7, 0, Ebx, 31},
    {"+avx512vbmi", 7, 0, Ecx, 1},
    {"+avx512vbmi2", 7, 0, Ecx, 6},
    {"+gfni", 7, 0, Ecx, 8},
    {"+avx512vnni", 7, 0, Ecx, 11},
    {"+avx512bitalg", 7, 0, Ecx, 12},
    {"+avx512vpopcntdq", 7, 0, Ecx, 14},
    {"+avx512fp16", 7, 0, Edx, 23},
    {"+avxvnni", 7, 1, Eax, 4},
    {"+avx512bf16", 7, 1, Eax, 5},
    {"+avxifma", 7, 1, Eax, 23},
    {"+avxvnniint8", 7, 1, Edx, 4},
    {"+avxneconvert", 7, 1, Edx, 5},
    {"+avxvnniint16", 7, 1, Edx, 10},
    {"+avx10.1-256", 7, 1, Edx, 19},
    {"+egpr", 7, 1, Edx, 21},
    {"+lzcnt", kExtended, 0, Ecx, 5},
    {"+sse4a", kExtended, 0, Ecx, 6},
    {"+xop", kExtended, 0, Ecx, 11},
    {"+fma4", kExtended, 0, Ecx, 16},
    {"+tbm", kExtended, 0, Ecx, 21},
});

} // namespace

std::vector<CpuidBits> Target::requiredCpuidBits() const {
  std::vector<CpuidBits> required;
  for (auto [feature, leaf, subleaf, result, bit] : kExtensions) {
    if (!has(feature))
      continue;
    if (required.empty() || required.back().leaf != leaf || required.back().subleaf != subleaf ||
        required.back().result != result)
      required.push_back({leaf, subleaf, result});
    required.back().mask |= 1U << bit;
  }
  return required;
}

} // namespace benday
