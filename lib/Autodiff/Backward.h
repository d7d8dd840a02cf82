// The walk from a loss back to the tensors whose gradients are wanted, and the rules it applies.
#pragma once

#include "benday/Dialect/Composites.h"
#include "benday/Support/Error.h"

namespace benday::autodiff {

/// Sends gradients back through the ops of one block.
class Backward {
public:
  Backward(Builder &builder, mlir::ValueRange wrt)
      : builder(builder), wanted(wrt.begin(), wrt.end()), active(wanted) {}

  /// Given the gradients `seeds` of `outputs` (null for none), applies the rules of `ops`, which
  /// are in the order of their block.
  void run(ArrayRef<Operation *> ops, mlir::ValueRange outputs, ArrayRef<Tensor> seeds);

  Tensor tensor(Value value) const { return {builder, value}; }
  /// Whether `value` depends on a wanted tensor, so that its gradient matters.
  bool needs(Value value) const { return active.contains(value); }
  /// Whether a rule may pass over `value` and give its gradient straight to what it is made from.
  bool maySkip(Value value) const { return !wanted.contains(value); }
  /// The sum so far, or null.
  Tensor gradientOf(Value value) const { return gradients.lookup(value); }
  Tensor gradientOrZeros(Value value) const;
  /// Adds a share to the gradient of `value`. A null share is none.
  void add(Value value, Tensor share);
  /// Replaces `op`, whose rule is running, with one that has the same first results.
  void replace(Operation *op, Operation *extended);

  /// The gradient of `matrix` in `input` times `matrix`, not yet multiplied out.
  struct Product {
    Value matrix;
    Tensor input, dy;
  };
  /// Set in the body of a loop: the products for matrices from outside, which wait for its end.
  std::optional<SmallVector<Product>> postponed;

  /// Whether `applySlope` is tried first. A loop chooses by itself what it keeps of each step.
  bool findsSlopes = false;

  Builder &builder;

private:
  void applyRule(Operation *op);

  llvm::DenseSet<Value> wanted;
  llvm::DenseSet<Value> active;
  llvm::DenseMap<Value, Tensor> gradients;
};

/// One share for each operand.
using Grads = Tensors;

/// How the gradient passes through each op.
class RuleTable {
public:
  using Rule = std::function<void(Operation *, Backward &)>;

  static const RuleTable &instance();

  /// A rule that hands out the shares itself.
  template <typename Op>
  void add(void (*rule)(Op, Backward &)) {
    rules[Op::getOperationName()] = [rule](Operation *op, Backward &back) {
      rule(mlir::cast<Op>(op), back);
    };
  }
  /// A formula of (op, dy, x) that gives the share of the first operand, x.
  template <typename Op>
  void add(Tensor (*formula)(Op, Tensor, Tensor)) {
    rules[Op::getOperationName()] = [formula](Operation *op, Backward &back) {
      Value x = op->getOperand(0);
      back.add(x, formula(mlir::cast<Op>(op), back.gradientOf(op->getResult(0)), back.tensor(x)));
    };
  }
  /// A formula of (dy, y, x) for an op with one operand.
  template <typename Op>
  void add(Tensor (*formula)(Tensor, Tensor, Tensor)) {
    rules[Op::getOperationName()] = [formula](Operation *op, Backward &back) {
      Value x = op->getOperand(0), y = op->getResult(0);
      back.add(x, formula(back.gradientOf(y), back.tensor(y), back.tensor(x)));
    };
  }
  /// A formula of (dy, y, a, b) for an op with two.
  template <typename Op>
  void add(Grads (*formula)(Tensor, Tensor, Tensor, Tensor)) {
    rules[Op::getOperationName()] = [formula](Operation *op, Backward &back) {
      Value a = op->getOperand(0), b = op->getOperand(1), y = op->getResult(0);
      Grads shares = formula(back.gradientOf(y), back.tensor(y), back.tensor(a), back.tensor(b));
      back.add(a, shares[0]);
      back.add(b, shares[1]);
    };
  }

  /// Null if there is none.
  Rule find(Operation *op) const { return rules.lookup(op->getName().getStringRef()); }

private:
  llvm::StringMap<Rule> rules;
};

void addControlRules(RuleTable &rules);
void addElementwiseRules(RuleTable &rules);
void addLayerRules(RuleTable &rules);
void addMovementRules(RuleTable &rules);

/// If `op` ends a smooth function of one tensor in several ops, as GELU is, passes its gradient
/// through them all as one product with the function's slope. Only the slope is then kept.
bool applySlope(Operation *op, Backward &back);

/// The values from outside that the regions of `op` use.
SmallVector<Value> capturedBy(Operation *op);
/// Multiplies `product` out, and adds it to the gradient of its matrix.
void addMatrixGradient(const Backward::Product &product, Backward &back);

inline Tensor zeroToOne(Tensor x) { return select(equal(x, 0), 1, x); }
/// A product without its factor `x`, from the product of the factors that are not 0 and the number
/// of those that are.
inline Tensor productOfOthers(Tensor x, Tensor nonZeros, Tensor zeros) {
  return select(equal(zeros, cast(equal(x, 0), x.dtype())), nonZeros / zeroToOne(x), 0);
}

} // namespace benday::autodiff
