#include "Shuffles.h"

namespace benday::codegen {

static int64_t widthOf(Value vector) {
  return mlir::cast<mlir::VectorType>(vector.getType()).getNumElements();
}

/// Each round swaps one bit of the vector's number with that bit of the lane's.
void transposeSquares(mlir::ImplicitLocOpBuilder &builder, llvm::MutableArrayRef<Value> vectors) {
  int64_t width = widthOf(vectors.front());
  for (int64_t bit = 1; bit < std::ssize(vectors); bit *= 2) {
    Ints lower, upper;
    for (int64_t lane : llvm::seq(width)) {
      lower.push_back((lane & bit) != 0 ? width + lane - bit : lane);
      upper.push_back(lower.back() + bit);
    }
    for (int64_t row : llvm::seq(std::ssize(vectors))) {
      if ((row & bit) != 0)
        continue;
      Value a = vectors[row], b = vectors[row + bit];
      vectors[row] = builder.create<vector::ShuffleOp>(a, b, lower);
      vectors[row + bit] = builder.create<vector::ShuffleOp>(a, b, upper);
    }
  }
}

SmallVector<Value> interleave(mlir::ImplicitLocOpBuilder &builder, ArrayRef<Value> vectors) {
  int64_t width = widthOf(vectors.front()), count = std::ssize(vectors);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) {
    Value result = vectors.front();
    for (int64_t row : llvm::seq<int64_t>(1, count)) {
      Ints picks;
      for (int64_t place : llvm::seq(index * width, (index + 1) * width)) {
        int64_t kept = row == 1 ? place / count : place % width;
        picks.push_back(place % count == row ? width + place / count : kept);
      }
      result = builder.create<vector::ShuffleOp>(result, vectors[row], picks);
    }
    return result;
  });
}

} // namespace benday::codegen
