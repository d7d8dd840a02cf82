#include "KernelQueue.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace benday::planning {

void KernelQueue::add(Kernel kernel) {
  if (kernel.isEmpty())
    return;
  kernel.followOutput();
  Builder &builder = program.builder();
  if (kernel.isConstant || !mlir::isa<mlir::func::FuncOp>(builder.getBlock()->getParentOp()))
    return scheduler.call(std::move(kernel));
  for (const Access &access : kernel.accesses)
    if (Value memory = access.view.buffer.memory)
      users.try_emplace(memory, kernels.size(), 0).first->second.second = kernels.size();
  kernels.push_back(std::move(kernel));
  places.push_back(
      builder.create<mlir::UnrealizedConversionCastOp>(mlir::TypeRange(), mlir::ValueRange()));
}

size_t KernelQueue::endOfRun(size_t first) const {
  size_t end = first + 1;
  for (Operation *op = places[first]->getNextNode(); end < places.size(); op = op->getNextNode()) {
    if (op == places[end])
      ++end;
    else if (!mlir::isa<mlir::memref::AllocOp>(op) && !mlir::isPure(op))
      break;
  }
  return end;
}

void KernelQueue::flush() {
  mlir::OpBuilder::InsertionGuard guard(program.builder());
  for (size_t first = 0, end = 0; first < kernels.size(); first = end) {
    end = endOfRun(first);
    program.builder().setInsertionPoint(places[end - 1]);
    call(first, end);
  }
  for (Operation *place : places)
    place->erase();
}

void KernelQueue::call(size_t first, size_t end) {
  auto isUsedOnlyBy = [&](Value memory, size_t count) {
    auto [earliest, latest] = users.at(memory);
    return memory.getDefiningOp() && memory.use_empty() && earliest >= first &&
           latest < first + count;
  };
  while (first < end) {
    program.setLocation(places[first]->getLoc());
    Banding banding =
        chooseBanding(ArrayRef(kernels).slice(first, end - first), isUsedOnlyBy, unit);
    if (banding.axes.empty()) {
      Kernel &kernel = kernels[first++];
      for (Access &access : kernel.withRole(Access::Role::Term))
        access.isInvariant = program.isInvariant(access.view);
      scheduler.call(std::move(kernel));
      continue;
    }
    // A band that is still too large, such as one head of a long attention, is cut again.
    program.independentLoop(banding.count, program.isWithinThread() ? 1 : threads, [&](Value band) {
      narrowToBand(first, banding, band);
      call(first, first + banding.axes.size());
    });
    first += banding.axes.size();
  }
}

void KernelQueue::narrowToBand(size_t first, const Banding &banding, Value band) {
  llvm::DenseMap<Value, Buffer> shortened;
  for (auto [kernel, axis] : llvm::zip(llvm::drop_begin(kernels, first), banding.axes)) {
    int64_t size = kernel.axes[axis].size / banding.count;
    for (Access &access : kernel.accesses) {
      Value memory = access.view.buffer.memory;
      if (!llvm::is_contained(banding.transient, memory)) {
        access.view = program.shifted(access.view, band, size * access.strides[axis]);
        continue;
      }
      int64_t period = access.strides[axis] * kernel.axes[axis].size;
      int64_t periods =
          llvm::divideCeilSigned(access.view.buffer.bytes(), period * bytesOf(access.view.element));
      if (!shortened.contains(memory))
        shortened[memory] = program
                                .allocate(access.view.element, {periods, period / banding.count},
                                          {}, /*isConstant=*/false)
                                .buffer;
      keepOneBand(access, kernel, axis, banding.count);
      access.view.buffer = shortened[memory];
    }
    kernel.axes[axis] = {size, /*reduces=*/false};
    kernel.followOutput();
  }
  for (auto [whole, buffer] : shortened) {
    users.insert_or_assign(buffer.memory, users.lookup(whole));
    whole.getDefiningOp()->erase();
  }
}

} // namespace benday::planning
