// Builds the loops for the bands that Bands.h and Halos.h choose.

#include "Halos.h"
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

  /// For the kernels from `first` on.
  auto usersFrom(size_t first) const {
    return [this, first](Value memory, size_t count) {
      auto found = users.find(memory);
      return found != users.end() && found->second.first >= first &&
             found->second.second < first + count;
    };
  }

  std::optional<Halo> haloAt(size_t first, size_t end) const {
    return findHalo(ArrayRef(kernels).slice(first, end - first), usersFrom(first),
                    program.machine());
  }

  /// Where the next halo begins, as far as a band from `first` on could reach. No other band takes
  /// its writer, which leaves less in memory there.
  size_t endBeforeHalo(size_t first, size_t end) const {
    for (size_t next = first + 1; next < std::min(end, first + kMostBandedKernels); ++next)
      if (haloAt(next, end))
        return next;
    return end;
  }

  /// Moves these kernels to the builder's place, and into loops where that pays.
  void arrange(size_t first, size_t end) {
    while (first < end) {
      program.setLocation(kernels[first].op.getLoc());
      std::optional<Halo> halo = haloAt(first, end);
      if (halo)
        halo = haloAt(first, endBeforeHalo(first + halo->writers.size(), end));
      size_t cut = first + (halo ? halo->writers.size() : 0);
      Banding banding =
          halo ? halo->banding
               : chooseBanding(ArrayRef(kernels).slice(first, endBeforeHalo(first, end) - first),
                               usersFrom(first), program.machine());
      if (banding.axes.empty()) {
        moveHere(kernels[first++]);
        continue;
      }
      // A band that is still too large, such as one head of a long attention, is cut again.
      int64_t threads = program.isWithinThread() ? 1 : program.machine().threads;
      program.independentLoop(ceilDiv(banding.units, banding.height), threads, [&](Value band) {
        Buffer rows = halo ? writeRowsOfBand(first, *halo, band) : Buffer();
        narrowToBand(cut, banding, band);
        for (Access &access : kernels[cut].accesses)
          if (halo && access.view.buffer.memory == halo->memory)
            std::tie(access.view.buffer, access.view.shift) = std::pair(rows, nullptr);
        arrange(cut, cut + banding.axes.size());
      });
      first = cut + banding.axes.size();
    }
  }

  void moveHere(Kernel &kernel) {
    kernel.op->moveBefore(program.builder().getBlock(), program.builder().getInsertionPoint());
    program.store(kernel);
  }

  /// Gives the buffer that holds just the rows which `band` reads. Each writer gets the part of
  /// them that is its own, which for the padding above and below is mostly none.
  Buffer writeRowsOfBand(size_t first, const Halo &halo, Value band) {
    Builder &builder = program.builder();
    const Kernel &reader = kernels[first + halo.writers.size()];
    int64_t indices = reader.axes[halo.banding.axes.front()].size / halo.banding.units.fixed() *
                      halo.banding.height;
    int64_t count = halo.rowsFor(indices);
    mlir::Type element = kernels[first].withRole(Access::Role::Output).begin()->view.element;
    Buffer rows = program.allocate(element, count * halo.pitch, {}, /*isConstant=*/false).buffer;
    replaced.push_back(halo.memory.getDefiningOp());
    auto number = [&](int64_t value) { return program.sizeValue(value); };
    Value top = builder.create<arith::MulIOp>(band, number(indices * halo.rowsPerIndex));
    Value bottom = builder.create<arith::AddIOp>(top, number(count));
    for (auto [kernel, writer] : llvm::zip(llvm::drop_begin(kernels, first), halo.writers)) {
      Value from = builder.create<arith::MaxSIOp>(top, number(writer.first));
      Value to = builder.create<arith::MinSIOp>(bottom, number(writer.first + writer.count));
      auto branch = builder.create<scf::IfOp>(
          builder.create<arith::CmpIOp>(arith::CmpIPredicate::slt, from, to));
      mlir::OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToStart(branch.thenBlock());
      Value skipped = builder.create<arith::SubIOp>(from, number(writer.first));
      for (Access &access : kernel.accesses) {
        if (access.view.buffer.memory == halo.memory) {
          access.view =
              program.shifted(access.view, builder.create<arith::SubIOp>(from, top), halo.pitch);
          access.view.offset = access.view.offset - writer.first * halo.pitch;
          access.view.buffer = rows;
        } else if (writer.axis) {
          access.view =
              program.shifted(access.view, skipped, writer.unit * access.strides[*writer.axis]);
        }
      }
      if (writer.axis) {
        Size own = loopSymbol(text("rows", ++symbolCount), std::min(count, writer.count));
        program.defineInLoop(own, builder.create<arith::SubIOp>(to, from), own.most());
        kernel.axes[*writer.axis] = {own * writer.unit, /*reduces=*/false};
      }
      moveHere(kernel);
    }
    return rows;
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
    for (Operation &op : llvm::make_filter_range(block, llvm::IsaPred<scf::IfOp, scf::ForOp>))
      for (mlir::Region &region : op.getRegions())
        for (mlir::Block &inner : region)
          band(program, inner);
    Bander(program, block).run();
  }
};

} // namespace
} // namespace benday
