// Builds the loops for the bands that Bands.h chooses.

#include "Bands.h"
#include "Program.h"

#include "benday/Planning/Passes.h"
#include "benday/Support/Error.h"
#include "llvm/ADT/MapVector.h"

namespace benday {

using namespace planning;

#define GEN_PASS_DEF_BANDPASS
#include "benday/Planning/Passes.h.inc"

namespace {

/// Works on the nests of one block.
class Bander {
public:
  Bander(Program &program, mlir::Block &block) : program(program) {
    llvm::DenseMap<Operation *, size_t> indices;
    for (NestOp nest : block.getOps<NestOp>())
      if (Kernel kernel = program.read(nest); !kernel.scatter && kernel.schedule.tile.empty()) {
        indices[nest] = kernels.size();
        kernels.push_back(std::move(kernel));
      }
    for (Value memory : block.getOps<mlir::memref::AllocOp>()) {
      auto &[first, last] = users[memory] = {SIZE_MAX, 0};
      for (Operation *user : memory.getUsers()) {
        size_t index = indices.lookup_or(user->getParentOp(), SIZE_MAX);
        first = std::min(first, index);
        last = std::max(last, index);
      }
    }
  }

  void run() {
    for (size_t first = 0, end = 0; first < kernels.size(); first = end) {
      end = endOfRun(first);
      program.builder().setInsertionPointAfter(kernels[end - 1].op);
      arrange(first, end);
    }
    for (Operation *buffer : replaced)
      buffer->erase();
  }

private:
  /// The end of the kernels from `first` on that have nothing with an effect between them.
  size_t endOfRun(size_t first) const {
    size_t end = first + 1;
    for (Operation *op = kernels[first].op->getNextNode(); end < kernels.size();
         op = op->getNextNode()) {
      if (op == kernels[end].op)
        ++end;
      else if (!mlir::isa<mlir::memref::AllocOp>(op) && !mlir::isPure(op))
        break;
    }
    return end;
  }

  /// Moves these kernels to the builder's place, and into loops where that pays.
  void arrange(size_t first, size_t end) {
    Builder &builder = program.builder();
    auto isUsedOnlyBy = [&](Value memory, size_t count) {
      auto found = users.find(memory);
      return found != users.end() && found->second.first >= first &&
             found->second.second < first + count;
    };
    while (first < end) {
      program.setLocation(kernels[first].op.getLoc());
      Banding banding = chooseBanding(ArrayRef(kernels).slice(first, end - first), isUsedOnlyBy,
                                      program.machine());
      if (banding.axes.empty()) {
        kernels[first].op->moveBefore(builder.getBlock(), builder.getInsertionPoint());
        program.store(kernels[first++]);
        continue;
      }
      // A band that is still too large, such as one head of a long attention, is cut again.
      int64_t threads = program.isWithinThread() ? 1 : program.machine().threads;
      program.independentLoop(ceilDiv(banding.units, banding.height), threads, [&](Value band) {
        narrowToBand(first, banding, band);
        arrange(first, first + banding.axes.size());
      });
      first += banding.axes.size();
    }
  }

  /// How many units the band has. Where the last may be short, that is a symbol of the loop.
  Size heightOf(const Banding &banding, Value band) {
    if (exactQuotient(banding.units, banding.height))
      return banding.height;
    Builder &builder = program.builder();
    Value whole = program.sizeValue(banding.height);
    Value left = builder.create<arith::SubIOp>(program.sizeValue(banding.units),
                                               builder.create<arith::MulIOp>(band, whole));
    Size height = loopSymbol(text("band", ++symbolCount), banding.height);
    program.defineInLoop(height, builder.create<arith::MinSIOp>(left, whole), banding.height);
    return height;
  }

  void narrowToBand(size_t first, const Banding &banding, Value band) {
    Size height = heightOf(banding, band);
    llvm::MapVector<Value, Buffer> shortened;
    for (auto [kernel, axis] : llvm::zip(llvm::drop_begin(kernels, first), banding.axes)) {
      Size unit = *exactQuotient(kernel.axes[axis].length, banding.units);
      for (Access &access : kernel.accesses) {
        Value memory = access.view.buffer.memory;
        if (!llvm::is_contained(banding.transient, memory)) {
          access.view =
              program.shifted(access.view, band, unit * banding.height * access.strides[axis]);
          continue;
        }
        Size elements = keepOneBand(access, kernel, axis, banding);
        if (!shortened.contains(memory))
          shortened[memory] =
              program.allocate(access.view.element, elements, {}, /*isConstant=*/false).buffer;
        access.view.buffer = shortened[memory];
      }
      kernel.axes[axis] = {unit * height, /*reduces=*/false};
      kernel.followOutput();
    }
    for (auto [whole, buffer] : shortened) {
      users.insert_or_assign(buffer.memory, users.lookup(whole));
      replaced.push_back(whole.getDefiningOp());
    }
  }

  Program &program;
  std::vector<Kernel> kernels;
  /// For each buffer, the first and the last kernel that uses it. Any other user counts as last.
  llvm::DenseMap<Value, std::pair<size_t, size_t>> users;
  SmallVector<Operation *> replaced;
  int64_t symbolCount = 0;
};

struct BandPass : impl::BandPassBase<BandPass> {
  void transform(Program &program) override { band(program, program.blockOfLongCalls()); }

  static void band(Program &program, mlir::Block &block) {
    for (auto branch : block.getOps<mlir::scf::IfOp>())
      for (mlir::Region &region : branch->getRegions())
        for (mlir::Block &inner : region)
          band(program, inner);
    Bander(program, block).run();
  }
};

} // namespace
} // namespace benday
