#include "Program.h"

#include "benday/Planning/Passes.h"

#include <numeric>

namespace benday {

using namespace planning;

#define GEN_PASS_DEF_SKEWPASS
#include "benday/Planning/Passes.h.inc"

/// The lines that one set of a small cache holds.
constexpr unsigned kWays = 8;

static auto accessesTo(Value memory, Kernel &kernel) {
  return llvm::make_filter_range(
      kernel.accesses, [memory](Access &access) { return access.view.buffer.memory == memory; });
}

/// The elements between the planes of `memory` that `kernel` runs through side by side, if they are
/// more than a set of the cache holds and fall into few sets. Otherwise 0.
static int64_t crowdedPitch(Value memory, Kernel &kernel, const Machine &machine) {
  auto accesses = accessesTo(memory, kernel);
  int64_t pitch = 0;
  for (const Access &access : accesses)
    pitch =
        std::gcd(pitch, access.view.offset.constant() - accesses.begin()->view.offset.constant());
  bool isCrowded = llvm::range_size(accesses) > kWays &&
                   pitch * bytesOf(accesses.begin()->view.element) % machine.farBytes == 0;
  return isCrowded ? pitch : 0;
}

/// Whether each axis of `access` moves by whole planes, or stays within one.
static bool respectsPlanes(const Access &access, const Kernel &kernel, int64_t pitch) {
  Sizes places = join({access.strides, access.view.offset});
  if (access.view.shift || access.role == Access::Role::Table || !places.isFixed() ||
      llvm::any_of(places.fixed(), [](int64_t place) { return place < 0; }))
    return false;
  int64_t reach = access.view.offset.fixed() % pitch;
  for (auto [axis, stride] : llvm::zip(kernel.axes, access.strides.fixed()))
    reach += stride % pitch == 0 ? 0 : stride * (axis.length.most() - 1);
  return reach < pitch;
}

static void skew(memref::AllocOp buffer, Program &program) {
  llvm::SetVector<Operation *> nests;
  for (Operation *user : buffer->getUsers())
    nests.insert(user->getParentOp());
  if (!llvm::all_of(nests, llvm::IsaPred<NestOp>) ||
      !Buffer{.memory = buffer}.exactBytes().isFixed())
    return;
  std::vector<Kernel> kernels;
  int64_t pitch = 0;
  for (Operation *nest : nests) {
    kernels.push_back(program.read(mlir::cast<NestOp>(nest)));
    pitch = std::max(pitch, crowdedPitch(buffer, kernels.back(), program.machine()));
  }
  mlir::Type element = accessesTo(buffer, kernels.front()).begin()->view.element;
  for (Kernel &kernel : kernels)
    for (const Access &access : accessesTo(buffer, kernel))
      if (pitch == 0 || access.view.element != element || !respectsPlanes(access, kernel, pitch))
        return;

  int64_t line = program.machine().lineBytes / bytesOf(element);
  auto spread = [&](Size &place) { place += place.fixed() / pitch * line; };
  Size elements = Buffer{.memory = buffer}.bytes() / bytesOf(element);
  spread(elements);
  program.builder().setInsertionPoint(buffer);
  program.setLocation(buffer.getLoc());
  Buffer longer = program.allocate(element, elements, {}, /*isConstant=*/false).buffer;
  for (Kernel &kernel : kernels) {
    for (Access &access : accessesTo(buffer, kernel)) {
      spread(access.view.offset);
      llvm::for_each(access.strides, spread);
      access.view.buffer = longer;
    }
    kernel.store();
  }
  buffer.erase();
}

namespace {

struct SkewPass : impl::SkewPassBase<SkewPass> {
  void transform(Program &program) override {
    SmallVector<memref::AllocOp> buffers;
    program.runFunction().walk([&](memref::AllocOp buffer) { buffers.push_back(buffer); });
    for (memref::AllocOp buffer : buffers)
      if (program.machine().hasCache() && buffer.getResult().hasNUsesOrMore(kWays + 1))
        skew(buffer, program);
  }
};

} // namespace
} // namespace benday
