#include "benday/Object/Footprint.h"

#include "benday/Planning/Plan.h"

#include "llvm/Object/ELF.h"
#include "llvm/Support/LEB128.h"
#include "llvm/Support/Regex.h"

namespace benday {

std::optional<Footprint> footprintOf(std::string_view object) {
  if (llvm::object::getElfArchType(object).first != llvm::ELF::ELFCLASS32 ||
      !object.starts_with(llvm::ELF::ElfMagic))
    return std::nullopt;
  auto file = llvm::cantFail(llvm::object::ELF32LEFile::create(object));
  auto sections = llvm::cantFail(file.sections());
  auto nameOf = [&](const auto &section) { return llvm::cantFail(file.getSectionName(section)); };

  // Each function has a section, and another with its frame. A kernel calls no other, and of the
  // rest only `copyAxes` calls itself. So their sum bounds the stack, with no graph of calls.
  Footprint footprint;
  int64_t largestKernel = 0;
  for (const auto &section : sections) {
    if (section.sh_flags & llvm::ELF::SHF_ALLOC)
      footprint.flashBytes = static_cast<int64_t>(
          llvm::alignTo(footprint.flashBytes, std::max<uint64_t>(section.sh_addralign, 1)) +
          section.sh_size);
    if (section.sh_type == llvm::ELF::SHT_SYMTAB)
      for (const auto &symbol : llvm::cantFail(file.symbols(&section)))
        footprint.emulatesDoubles |=
            symbol.isUndefined() && llvm::Regex("^__aeabi_(d|[a-z]+2d$)")
                                        .match(llvm::cantFail(symbol.getName(llvm::cantFail(
                                            file.getStringTableForSymtab(section)))));
    if (nameOf(section) != ".stack_sizes")
      continue;
    auto frame = static_cast<int64_t>(llvm::decodeULEB128(
        llvm::cantFail(file.getSectionContents(section)).data() + sizeof(uint32_t)));
    llvm::StringRef function = nameOf(sections[section.sh_link]);
    if (llvm::Regex(R"(benday\..*(kernel|once)_[0-9]+$)").match(function))
      largestKernel = std::max(largestKernel, frame);
    else
      footprint.stackBytes += frame * (function.ends_with("copyAxes") ? kMostRingRank : 1);
  }
  footprint.stackBytes += largestKernel;
  return footprint.stackBytes > 0 ? std::optional(footprint) : std::nullopt;
}

} // namespace benday
