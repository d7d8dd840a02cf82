#include "Dots.h"

#include "benday/Dialect/Machine.h"
#include "benday/Dialect/Scalar.h"
#include "benday/Dialect/Shapes.h"
#include "benday/Planning/Plan.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace benday::codegen {

namespace {

class DotSelector {
public:
  DotSelector(AddDotOp op, const Machine &machine)
      : op(op), machine(machine), unit(*machine.dotUnit), builder(op.getLoc(), op) {}

  Value select() {
    auto type = mlir::dyn_cast<mlir::VectorType>(op.getType());
    int64_t lanes = type ? type.getNumElements() : 0;
    Value result;
    if (4 * lanes >= std::min<int64_t>(unit.mostBytes, 16) && llvm::isPowerOf2_64(lanes))
      result = inPieces(op.getLhs(), op.getRhs(), op.getTotal(), lanes);
    if (result)
      return result;
    if (isFloat())
      return builder.create<arith::AddFOp>(op.getTotal(),
                                           buildDotOfBfloats(builder, op.getLhs(), op.getRhs()));
    return add(op.getTotal(), buildDot(builder, op.getLhs(), op.getRhs(),
                                       static_cast<int64_t>(op.getTerms()), op.getIsUnsigned()));
  }

private:
  bool isFloat() { return mlir::getElementTypeOrSelf(op.getType()).isF32(); }

  /// Halves the vectors until the instruction takes them. Null if there is none.
  Value inPieces(Value a, Value b, Value total, int64_t lanes) {
    if (4 * lanes <= unit.mostBytes)
      return isFloat() ? floatInstruction(a, b, total, lanes) : instruction(a, b, total, lanes);
    auto half = [&](int64_t start) {
      auto of = [&](Value whole) -> Value {
        return builder.create<vector::ShuffleOp>(whole, whole, axisRange(start, start + lanes / 2));
      };
      Value left = of(a), right = of(b);
      return inPieces(left, right, of(total), lanes / 2);
    };
    Value low = half(0), high = half(lanes / 2);
    return low ? builder.create<vector::ShuffleOp>(low, high, axisRange(0, lanes)) : Value();
  }

  Value floatInstruction(Value a, Value b, Value total, int64_t lanes) {
    if (machine.bfloatTerms != 2)
      return {};
    auto halves = mlir::VectorType::get(2 * lanes, builder.getBF16Type());
    Value left = builder.create<vector::BitCastOp>(halves, a);
    Value right = builder.create<vector::BitCastOp>(halves, b);
    return call(unit.architecture == "aarch64" ? "aarch64.neon.bfdot"
                                               : text("x86.avx512bf16.dpbf16ps.", 32 * lanes),
                total.getType(), {total, left, right});
  }

  Value instruction(Value a, Value b, Value total, int64_t lanes) {
    using enum DotUnit::Instruction;
    mlir::Type words = total.getType(), shorts = vectorOf(2 * lanes, 16);
    bool isSigned = !op.getIsUnsigned();
    if (op.getTerms() == 4) {
      if (unit.instruction == Vnni && !isSigned)
        return call(text("x86.avx512.vpdpbusd.", 32 * lanes), words, {total, a, b});
      if (unit.instruction == Sdot && isSigned)
        return call("aarch64.neon.sdot", words, {total, partsOf(a, 8), partsOf(b, 8)});
      return unit.instruction == Smlad && isSigned ? inHalves(a, b, total) : Value();
    }
    if (!isSigned || lanes == 1)
      return {};
    auto inShorts = [&](Value pairs) -> Value {
      return pairs.getType() == words ? partsOf(pairs, 16)
                                      : builder.create<arith::ExtSIOp>(shorts, partsOf(pairs, 8));
    };
    Value left = inShorts(a), right = inShorts(b);
    if (unit.instruction == Vnni)
      return call(text("x86.avx512.vpdpwssd.", 32 * lanes), words,
                  {total, partsOf(left, 32), partsOf(right, 32)});
    if (unit.instruction == Pmaddwd)
      return add(total, call(unit.architecture == "wasm32" ? "wasm.dot"
                             : lanes == 4                  ? "x86.sse2.pmadd.wd"
                             : lanes == 8                  ? "x86.avx2.pmadd.wd"
                                                           : "x86.avx512.pmaddw.d.512",
                             words, {left, right}));
    // Only a product of two bytes fits 16 bits.
    if (a.getType() == words || b.getType() == words)
      return {};
    Value products = builder.create<arith::MulIOp>(left, right);
    return unit.architecture == "arm" ? call("arm.neon.vpadals", words, {total, products})
                                      : add(total, call("aarch64.neon.saddlp", words, products));
  }

  /// Of vectors of one lane. LLVM widens each word only once, however many sums take it.
  Value inHalves(Value a, Value b, Value total) {
    mlir::Type word = builder.getI32Type();
    auto scalarOf = [&](Value lane) -> Value { return builder.create<vector::ExtractOp>(lane, 0); };
    auto half = [&](Value bytes, bool isOdd) {
      bytes = scalarOf(bytes);
      if (isOdd)
        bytes = builder.create<mlir::LLVM::FshrOp>(bytes, bytes,
                                                   builder.create<arith::ConstantIntOp>(8, 32));
      return call("arm.sxtb16", word, bytes);
    };
    Value sum = scalarOf(total);
    for (bool isOdd : {false, true}) {
      Value left = half(a, isOdd), right = half(b, isOdd);
      sum = call("arm.smlad", word, {left, right, sum});
    }
    return builder.create<vector::BroadcastOp>(total.getType(), sum);
  }

  mlir::VectorType vectorOf(int64_t count, int64_t bits) {
    return mlir::VectorType::get(count, builder.getIntegerType(bits));
  }

  /// The same bits, as integers of this size.
  Value partsOf(Value whole, int64_t bits) {
    auto type = mlir::cast<mlir::VectorType>(whole.getType());
    return builder.createOrFold<vector::BitCastOp>(
        vectorOf(type.getNumElements() * type.getElementTypeBitWidth() / bits, bits), whole);
  }

  Value add(Value a, Value b) { return builder.create<arith::AddIOp>(a, b); }

  Value call(const std::string &name, mlir::Type type, ArrayRef<Value> arguments) {
    return builder
        .create<mlir::LLVM::CallIntrinsicOp>(type, builder.getStringAttr("llvm." + name), arguments)
        .getResult(0);
  }

  AddDotOp op;
  const Machine &machine;
  const DotUnit &unit;
  mlir::ImplicitLocOpBuilder builder;
};

} // namespace

void selectDots(Operation *root) {
  Machine machine = machineOf(root);
  root->walk([&](AddDotOp op) {
    op.replaceAllUsesWith(DotSelector(op, machine).select());
    op.erase();
  });
}

} // namespace benday::codegen
