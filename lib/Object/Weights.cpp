// The read-only data of an object, which may be gigabytes. LLVM would hold several copies of that
// much, and counts a section's data in 32 bits. So it writes zeros, which are filled in afterwards.

#include "EntryPoints.h"
#include "FunctionWriter.h"

#include "benday/Support/Error.h"

#include "llvm/Object/ObjectFile.h"

namespace benday::object {

/// Linkers put such a section out of the way of the code, which reaches it by 64-bit offsets.
constexpr llvm::StringLiteral kLargeSectionPrefix = ".lrodata.";
constexpr std::size_t kLargeBytes = std::size_t{1} << 29;
constexpr llvm::StringLiteral kSectionPrefix = ".rodata.";
/// Below this, copies do not matter.
constexpr std::size_t kFilledInBytes = std::size_t{1} << 20;

std::string nameOfConstants(const ObjectRequest &request, size_t program) {
  return prefixOf(request, program) + "constants" + request.suffix;
}

llvm::GlobalVariable *addWeights(FunctionWriter &writer, const ObjectRequest &request,
                                 const std::string &name, std::span<const std::byte> bytes) {
  bool isElf =
      request.form == ObjectForm::Binary && writer.module.getTargetTriple().isOSBinFormatELF();
  bool hasLargeSections = isElf && writer.abi.hasLargeSections;
  if (!hasLargeSections && bytes.size() > INT32_MAX)
    refuse("the weights take ", bytes.size(),
           " bytes, and more than 2 GB fit only an object or a "
           "library for x86-64 Linux; compile for that, or split the model");
  if (!isElf || bytes.size() < kFilledInBytes)
    return writer.addConstant(name, bytes);
  llvm::GlobalVariable *global = writer.addConstant(
      name, llvm::Constant::getNullValue(llvm::ArrayType::get(writer.getInt8Ty(), bytes.size())));
  // Otherwise LLVM takes the zeros at their word, and folds small reads such as a learning rate's.
  global->setExternallyInitialized(true);
  bool isLarge = hasLargeSections && bytes.size() >= kLargeBytes;
  global->setSection(((isLarge ? kLargeSectionPrefix : kSectionPrefix) + name).str());
  if (isLarge)
    global->setCodeModel(llvm::CodeModel::Large);
  return global;
}

void fillInWeights(llvm::MutableArrayRef<char> object, const ObjectRequest &request,
                   const std::string &name, std::span<const std::byte> bytes) {
  if (request.form != ObjectForm::Binary || bytes.size() < kFilledInBytes)
    return;
  auto file = llvm::cantFail(
      llvm::object::ObjectFile::createObjectFile({{object.data(), object.size()}, "object"}));
  for (const llvm::object::SectionRef &section : file->sections()) {
    llvm::StringRef own = llvm::cantFail(section.getName());
    if ((own.consume_front(kLargeSectionPrefix) || own.consume_front(kSectionPrefix)) &&
        own == name) {
      std::ptrdiff_t offset = llvm::cantFail(section.getContents()).data() - object.data();
      std::memcpy(&object[offset], bytes.data(), bytes.size());
    }
  }
}

} // namespace benday::object
