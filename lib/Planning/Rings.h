#pragma once

#include "NestWriter.h"

#include "llvm/ADT/MapVector.h"

namespace benday::planning {

/// `value`, or the derived state that it is unless a branch computes that anew. Such a state may be
/// written before the checks, since it counts only once a call has passed them.
Value stateBehind(Value value);

/// Histories that a call does not copy.
///
/// A history is a state that a call puts before its own steps, and then replaces with the last
/// steps of that concatenation. As a ring it lies in a longer stretch of memory, at a start that
/// each call moves on by its steps. The concatenation is then a view, and its producer writes the
/// new steps in place. Once the start has passed the history's length, the call copies the history
/// back to the front. A dense history is the same without the room, and so is copied in every call.
class Rings {
public:
  /// Chooses among the `hidden` states.
  Rings(func::FuncOp source, Program &program);

  /// Whether `other` has the same histories. After `moveTo`, the rings stand for those.
  bool suit(func::FuncOp other) const;
  void moveTo(func::FuncOp other);
  /// Before all that may change a state.
  void checkRoom();

  /// Whether `value` is the concatenation of a ring, or its state.
  bool joins(Value value) const { return rings.contains(value); }
  bool holds(Value state) const;
  /// Where its history is after the state has been set, once `open` has laid it out.
  View frontOf(Value state) const;

  /// Lays the ring out with its axes nested as in `order`, and gives its concatenation.
  View open(Value joined, IntsRef order);
  /// After all reads and checks.
  void advance(NestWriter &nests);

private:
  struct Ring {
    Value state;
    int64_t axis;
    int64_t history;
    Size steps;
    /// The most steps of a call, and the latest start.
    int64_t room, period;
    /// The history at the front, and the start as an int64 and as this call found it.
    View front = {}, startSlot = {};
    Value start = {};
    /// A view has no stride along an axis of 1, as a history of one step is.
    Sizes strides = {};
  };

  void layOut(Ring &ring, IntsRef order);

  Program &program;
  llvm::MapVector<Value, Ring> rings;
};

} // namespace benday::planning
