#include "KernelQueue.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace benday {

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
  for (size_t first = 0, end = 0; first < kernels.size();) {
    if (first == end)
      end = endOfRun(first);
    auto isUsedOnlyBy = [&](Value memory, size_t count) {
      auto [earliest, latest] = users.at(memory);
      return memory.getDefiningOp() && memory.use_empty() && earliest >= first &&
             latest < first + count;
    };
    Banding banding =
        chooseBanding(ArrayRef(kernels).slice(first, end - first), isUsedOnlyBy, unit);
    size_t next = first + std::max<size_t>(banding.axes.size(), 1);
    program.builder().setInsertionPoint(places[next - 1]);
    program.setLocation(places[first]->getLoc());
    if (banding.axes.empty())
      scheduler.call(std::move(kernels[first]));
    else
      callInBands(first, banding);
    first = next;
  }
  for (Operation *place : places)
    place->erase();
}

void KernelQueue::callInBands(size_t first, const Banding &banding) {
  program.independentLoop(banding.count, threads, [&](Value band) {
    llvm::DenseMap<Value, Buffer> shortened;
    for (auto [index, axis] : llvm::enumerate(banding.axes)) {
      Kernel &kernel = kernels[first + index];
      program.setLocation(places[first + index]->getLoc());
      int64_t size = kernel.axes[axis].size / banding.count;
      for (Access &access : kernel.accesses) {
        Value memory = access.view.buffer.memory;
        if (!llvm::is_contained(banding.transient, memory)) {
          access.view = program.shifted(access.view, band, size * access.strides[axis]);
          continue;
        }
        int64_t period = access.strides[axis] * kernel.axes[axis].size;
        int64_t periods =
            llvm::divideCeilSigned(shapeOf(memory).front(), period * bytesOf(access.view.element));
        if (!shortened.contains(memory))
          shortened[memory] =
              program.allocate(access.view.element, {periods, period / banding.count}, {}, false)
                  .buffer;
        keepOneBand(access, kernel, axis, banding.count);
        access.view.buffer = shortened[memory];
      }
      kernel.axes[axis].size = size;
      for (Access &access : kernel.withRole(Access::Role::Term))
        access.isInvariant = program.isInvariant(access.view);
      kernel.followOutput();
      scheduler.call(std::move(kernel));
    }
  });
  for (Value memory : banding.transient)
    memory.getDefiningOp()->erase();
}

} // namespace benday
