#include "benday/Target/Target.h"

#include "Machines.h"

#include "benday/Support/Resources.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"

namespace benday {

namespace {

constexpr Abi kX86{.floatMode = Abi::FloatMode::Mxcsr, .linkerMachine = "elf_x86_64"};
constexpr Abi kAArch64{
    .floatMode = Abi::FloatMode::Fpcr, .linkerMachine = "aarch64linux", .keepsFramePointers = true};

constexpr Abi kArm{.floatMode = Abi::FloatMode::Fpscr, .linkerMachine = "armelf_linux_eabi"};
// Tables would make the linker add an unwinder of several KB.
constexpr Abi kBareThumb{
    .floatMode = Abi::FloatMode::Fpscr, .isPositionIndependent = false, .hasUnwindTables = false};
constexpr Abi kRiscV{
    .floatMode = Abi::FloatMode::Frm, .linkerMachine = "elf64lriscv", .convention = "lp64d"};

constexpr Abi with(Abi abi, bool Abi::*property) {
  abi.*property = true;
  return abi;
}

constexpr Abi atFixedAddress(Abi abi) {
  abi.isPositionIndependent = false;
  return abi;
}

struct Platform {
  /// A triple is this platform's if it has the same architecture and operating system.
  const char *triple;
  const char *baseline;
  Abi abi;
  /// What a CPU must have to be chosen, and what is turned on for any.
  const char *needs = "", *adds = "";
};

constexpr auto kPlatforms = std::to_array<Platform>({
    {"x86_64-linux-gnu", "x86-64-v2", with(kX86, &Abi::hasLargeSections), "+64bit"},
    {"x86_64-windows-msvc", "x86-64-v2", kX86, "+64bit"},
    {"x86_64-apple-macos", "x86-64-v2", with(kX86, &Abi::keepsFramePointers), "+64bit"},
    {"aarch64-linux-gnu", "generic", kAArch64},
    {"aarch64-linux-android", "generic", kAArch64},
    {"aarch64-apple-macos", "apple-m1", kAArch64},
    {"aarch64-apple-ios", "apple-a7", kAArch64},
    {"aarch64-windows-msvc", "generic", kAArch64},
    {"aarch64-none-elf", "generic", atFixedAddress(kAArch64)},
    // LLVM would split each multiply-add, and a tile has no registers left for the products.
    // Only its later scheduler minds how many are in use.
    {"armv7-linux-gnueabihf", "cortex-a8", kArm, "+aclass,+neon",
     "-slowfpvmlx,-slowfpvfmx,-vmlx-hazards,-expand-fp-mlx,+use-misched"},
    {"thumbv7em-none-eabihf", "cortex-m4", kBareThumb, "+mclass,+dsp,+vfp4d16sp"},
    {"thumbv8m.main-none-eabihf", "cortex-m33", kBareThumb, "+v8m.main,+dsp,+vfp4d16sp"},
    {"riscv64-linux-gnu", "generic-rv64", kRiscV, "+64bit", "+m,+a,+f,+d,+c"},
    {"wasm32", "generic", atFixedAddress({.floatMode = Abi::FloatMode::None}), "", "+simd128"},
});

} // namespace

static const llvm::Target &backendFor(const std::string &triple) {
  [[maybe_unused]] static const bool registered = [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
    return true;
  }();
  std::string problem;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!backend)
    refuse("the target \"", triple, "\" is not available: ", problem);
  return *backend;
}

static std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return llvm::join(features, ",");
}

static llvm::Triple parseTriple(const std::string &name) {
  llvm::Triple triple(llvm::Triple::normalize(name));
  // Apple's linker wants to know a version. This is the first that runs on AArch64.
  if (triple.isMacOSX() && triple.getOSMajorVersion() == 0)
    triple.setOSName("macosx11.0.0");
  if (triple.getOS() == llvm::Triple::IOS && triple.getOSMajorVersion() == 0)
    triple.setOSName("ios12.0.0");
  return triple;
}

static bool hasAbiOf(const llvm::Triple &known, const llvm::Triple &triple) {
  if (known.isARM() || known.isThumb())
    return known.getEnvironment() == triple.getEnvironment() ||
           (known.isOSLinux() && triple.getEnvironment() == llvm::Triple::MuslEABIHF);
  return !triple.hasEnvironment() || triple.isAndroid() ||
         triple.getEnvironmentName() == known.getEnvironmentName() ||
         llvm::is_contained({llvm::Triple::GNU, llvm::Triple::Musl, llvm::Triple::MSVC},
                            triple.getEnvironment());
}

static bool hasSystemOf(const llvm::Triple &known, const llvm::Triple &triple) {
  if (known.isMacOSX())
    return triple.isMacOSX();
  // LLVM has one name for no system and for a misspelt one.
  if (known.isOSUnknown() && triple.isOSUnknown())
    return triple.getOSName() == known.getOSName() ||
           (known.isWasm() && triple.getOSName() == "unknown");
  return known.getOS() == triple.getOS();
}

static const Platform *platformOf(const llvm::Triple &triple) {
  const auto *found = llvm::find_if(kPlatforms, [&](const Platform &platform) {
    llvm::Triple known = parseTriple(platform.triple);
    return known.getArch() == triple.getArch() && known.getSubArch() == triple.getSubArch() &&
           hasSystemOf(known, triple) && hasAbiOf(known, triple);
  });
  return found != kPlatforms.end() ? found : nullptr;
}

static llvm::SmallVector<llvm::StringRef> cpusOf(const llvm::Triple &triple,
                                                 const Platform &platform) {
  llvm::SmallVector<llvm::StringRef> names;
  if (triple.isAArch64()) {
    llvm::AArch64::fillValidCPUArchList(names);
    return names;
  }
  std::unique_ptr<llvm::MCSubtargetInfo> info(
      backendFor(triple.str()).createMCSubtargetInfo(triple.str(), "", ""));
  for (const llvm::SubtargetSubTypeKV &entry : info->getAllProcessorDescriptions()) {
    info->setDefaultFeatures(entry.Key, entry.Key, "");
    if (info->checkFeatures(platform.needs))
      names.emplace_back(entry.Key);
  }
  return names;
}

static void noteMissingInstructions(Target &target, const llvm::Triple &triple) {
  auto note = [&](const char *fma, const char *halves, const char *rounding) {
    target.abi.hasFma = target.has(fma);
    target.abi.convertsHalves = target.has(halves);
    target.abi.roundsToWhole = target.has(rounding);
  };
  if (triple.isX86())
    note("+fma", "+f16c", "+sse4.1");
  else if (triple.isARM() || triple.isThumb())
    note("+vfp4d16sp", "+fp16", "+fp-armv8d16sp");
  else if (triple.isRISCV())
    note("+d", "+zfhmin", "+d");
  else if (triple.isWasm())
    target.abi.hasFma = target.abi.convertsHalves = false;
}

/// For these CPUs LLVM orders a loop with no regard to registers, and spills the sums of a tile.
/// Each gets the order of a like CPU that has no such fault.
static void chooseTuning(Target &target, const llvm::Triple &triple) {
  if (triple.isX86() && target.has("+slow-unaligned-mem-32"))
    target.tunedFor = "x86-64-v3";
  else if (triple.isX86() && target.has("+slow-two-mem-ops"))
    target.tunedFor = target.has("+avx512f") ? "x86-64-v4" : "x86-64-v2";
  else if (triple.isARM() && target.has("+v8"))
    target.tunedFor = "cortex-a72";
  else if (target.cpu == "swift")
    target.tunedFor = "cortex-a15";
  else if (target.cpu == "thunderx3t110")
    target.tunedFor = "thunderx2t99";
}

Target Target::named(const std::string &triple, const std::string &cpu) {
  requireRoom("compiling");
  llvm::Triple parsed = parseTriple(triple.empty() ? llvm::sys::getProcessTriple() : triple);
  const Platform *platform = platformOf(parsed);
  if (!platform)
    refuse("there is no target \"", triple, "\"; choose one of ",
           llvm::join(llvm::map_range(kPlatforms,
                                      [](const Platform &p) { return llvm::StringRef(p.triple); }),
                      ", "));

  Target target{.triple = parsed.str(),
                .cpu = cpu.empty() ? platform->baseline : cpu,
                .features = platform->adds,
                .abi = platform->abi};
  if (triple.empty() && (cpu.empty() || cpu == "native")) {
    target.cpu = llvm::sys::getHostCPUName();
    target.features = hostFeatures();
  } else if (auto cpus = cpusOf(parsed, *platform); !llvm::is_contained(cpus, target.cpu)) {
    refuse("there is no CPU \"", cpu, "\" for ", target.triple, "; choose one of ",
           llvm::join(cpus, ", "));
  }

  if (parsed.isAArch64())
    target.cpu = llvm::AArch64::resolveCPUAlias(target.cpu).str();
  // Such a CPU is ten times faster even on single floats with NEON, which flushes as kernels do.
  if (parsed.isARM() && target.has("+nonpipelined-vfp"))
    target.features += ",+neonfp";
  noteMissingInstructions(target, parsed);
  chooseTuning(target, parsed);
  std::optional<Machine> machine = machineFor(target);
  if (!machine)
    refuse("the CPU \"", target.cpu, "\" has no vector unit; choose one such as ",
           platform->baseline);
  target.machine = *machine;
  return target;
}

std::vector<Target> Target::allNamed(const std::string &triple, const std::string &cpus) {
  if (!llvm::StringRef(cpus).contains(','))
    return {named(triple, cpus)};
  if (Target any = named(triple); !llvm::Triple(any.triple).isX86())
    refuse("only code for x86-64 can tell which CPU it runs on; give one CPU for ", any.triple,
           ", not \"", cpus, "\"");
  std::vector<Target> targets;
  for (llvm::StringRef name : llvm::split(cpus, ',')) {
    if (name = name.trim(); name.empty() || name == "native")
      refuse("the list of CPUs \"", cpus, "\" has ", name.empty() ? "an empty name" : "\"native\"",
             "; name each, as in x86-64-v2,x86-64-v3");
    Target target = named(triple, name.str());
    for (const Target &other : targets)
      if (other.requiredCpuidBits() == target.requiredCpuidBits())
        refuse("the CPUs ", other.cpu, " and ", target.cpu,
               " have the same instructions, so the code for one would never run; list only one");
    targets.push_back(target);
  }
  // A CPU that has all of another's extensions comes before it, so each gets its turn.
  std::ranges::stable_sort(targets, std::greater(), [](const Target &target) {
    int extensions = 0;
    for (const CpuidBits &bits : target.requiredCpuidBits())
      extensions += std::popcount(bits.mask);
    return std::pair(target.machine.vectorBytes, extensions);
  });
  return targets;
}

bool Target::has(const std::string &feature) const {
  std::unique_ptr<llvm::MCSubtargetInfo> info(
      backendFor(triple).createMCSubtargetInfo(triple, cpu, features));
  return info->checkFeatures(feature);
}

std::unique_ptr<llvm::TargetMachine> Target::createBackend(bool optimize) const {
  llvm::TargetOptions options;
  // A microcontroller's linker drops what is not called, and its user must know the stack's size.
  options.FunctionSections = options.EmitStackSizeSection = !machine.hasCache();
  // Where nothing can fuse, this would only keep LLVM from ARM's multiply-add that rounds twice.
  if (abi.hasFma)
    options.AllowFPOpFusion = llvm::FPOpFusion::Fast;
  options.MCOptions.ABIName = abi.convention;
  // Otherwise bare ARM code would call memcpy and memset by names that not every C library has.
  options.EABIVersion = llvm::EABI::GNU;
  // For 32-bit ARM, LLVM tunes for no other CPU than the one that it compiles for.
  bool isReplaced = llvm::Triple(triple).isARM() && !tunedFor.empty();
  return std::unique_ptr<llvm::TargetMachine>(backendFor(triple).createTargetMachine(
      llvm::Triple(triple), isReplaced ? tunedFor : cpu, features, options,
      abi.isPositionIndependent ? llvm::Reloc::PIC_ : llvm::Reloc::Static, std::nullopt,
      optimize ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None));
}

} // namespace benday
