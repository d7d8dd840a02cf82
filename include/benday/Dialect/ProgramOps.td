// Where values come from, what lasts between calls, and control flow.

#ifndef BENDAY_DIALECT_PROGRAMOPS_TD
#define BENDAY_DIALECT_PROGRAMOPS_TD

include "benday/Dialect/Base.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

def Benday_ConstantOp : Benday_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor small enough to write out";
  let description = [{ (C1) `value` is dense. }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Benday_FixedTensor:$result);
  let assemblyFormat = "attr-dict $value";
  let hasVerifier = 1;
}

def Benday_WeightOp : Benday_Op<"weight", [Pure]> {
  let summary = "A constant whose data is kept outside the IR, under `name`";
  let arguments = (ins StrAttr:$name);
  let results = (outs Benday_FixedTensor:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def Benday_ExtentOp : Benday_Op<"extent", [Pure]> {
  let summary = "A size as a number";
  let description = [{
    (C1) There is one formula. Without any, the size is that of a plain `?`.

    Example: `benday.extent of <steps:512> : tensor<i64>`
  }];
  let arguments = (ins OptionalAttr<Benday_SizesAttr>:$formula);
  let results = (outs 0DTensorOf<[I64]>:$result);
  let assemblyFormat = "(`of` $formula^)? attr-dict `:` type($result)";
  let extraClassDeclaration = "Size getSize();";
  let hasVerifier = 1;
}

def Benday_IotaOp : Benday_Op<"iota", [Pure]> {
  let summary = "0, 1, 2 and so on";
  let results = (outs 1DTensorOf<[I64]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

// Numbered as `StateRole`, which says what each means.
def Benday_Role : I32EnumAttr<"Role", "what a state is for", [
    I32EnumAttrCase<"Kept", 0, "kept">,
    I32EnumAttrCase<"Carried", 1, "carried">,
    I32EnumAttrCase<"Random", 2, "random">,
    I32EnumAttrCase<"Exchanged", 3, "exchanged">,
    I32EnumAttrCase<"Skipped", 4, "skipped">,
    I32EnumAttrCase<"Marker", 5, "marker">,
    I32EnumAttrCase<"Derived", 6, "derived">]> {
  let cppNamespace = "::benday";
}

def Benday_StateOp : Benday_Op<"state"> {
  let summary = "What a tensor of the context holds when the call begins";
  let description = [{
    It starts as the weight named `initial`, or filled with one value, or as zeros. Its role is
    `kept` for trained weights, `carried` for what a reset restores, `random` for the generator,
    `exchanged` for what ranks add up, `skipped` for the verdict of a step, or `derived` for
    what follows from carried states, and is zeroed whenever those are set. Its name means nothing.

    One that `grows` uses only the start of its first axis, which is that axis of the model's tensor.
    The rest is never read, and has no first value. One that is `hidden` need not lie dense in the
    context, so `--benday-place` may make it a ring.
    (C1) `filler` is of the element type, and stands in place of `initial`.

    Example: `benday.state "gru/h" carried : tensor<1x8xf32>`
  }];
  let arguments = (ins StrAttr:$name, DefaultValuedAttr<Benday_Role, "Role::Kept">:$role,
                       OptionalAttr<StrAttr>:$initial, OptionalAttr<TypedAttrInterface>:$filler,
                       OptionalAttr<I64Attr>:$grows, UnitAttr:$hidden);
  let results = (outs Benday_FixedTensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::llvm::StringRef":$name, "Role":$role,
                                 CArg<"::mlir::StringAttr", "{}">:$initial), [{
    build($_builder, $_state, type, name, role, initial, ::mlir::TypedAttr(), ::mlir::IntegerAttr(),
          false);
  }]>];
  let assemblyFormat = [{
    $name (`from` $initial^)? (`filled` `(` $filler^ `)`)? ($role^)? (`grows` $grows^)?
    (`hidden` $hidden^)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Benday_UpdateOp : Benday_Op<"update", [AllElementTypesMatch<["state", "value"]>]> {
  let summary = "Gives a state its value for the next call, provided that every check passes";
  let description = [{
    With `appends`, the value begins with all that is in use of the state, so it may be computed in place.
    (C1) `state` is the result of a `benday.state`. (C2) The op is not within a loop or a branch.
    (C3) The value has the state's shape, but for the first axis of one that grows.
  }];
  let arguments = (ins Benday_FixedTensor:$state, Benday_Tensor:$value, UnitAttr:$appends);
  let assemblyFormat = [{
    $state `,` $value (`appends` $appends^)? attr-dict `:` custom<UpdateTypes>(type($state), type($value))
  }];
  let hasVerifier = 1;
}

def Benday_CheckOp : Benday_Op<"check"> {
  let summary = "Ends the call with `message` unless `condition` holds";
  let arguments = (ins 0DTensorOf<[I1]>:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
}

def Benday_RequireOp : Benday_Op<"require"> {
  let summary = "Ends the call with `message` if a formula of sizes is negative";
  let description = [{
    The ops after it may count on that, though they do not use it. So none of them moves before it.
    Code for fixed sizes may serve a call that fails it, unless it is `hard`.

    Example: `benday.require steps:512 - 3, "a window of 3 must fit"`
  }];
  let arguments = (ins Benday_OneSize:$slack, StrAttr:$message, UnitAttr:$hard);
  let assemblyFormat = "custom<OneSize>($slack) `,` $message (`hard` $hard^)? attr-dict";
}

def Benday_SizeOp : Benday_Op<"size"> {
  let summary = "Gives a symbol the value of a count that the data decides";
  let description = [{
    The ops after it may use the symbol, and none of them moves before it. If both branches of a
    `benday.if` give a symbol a value, so may the ops after that. A count that is negative, or more
    than the call has room for, ends the call.
    (C1) `symbol` is one symbol, marked `data`.

    Example: `benday.size %count as data(boxes:100) : tensor<i64>`
  }];
  let arguments = (ins 0DTensorOf<[I64]>:$count, Benday_OneSize:$symbol);
  let assemblyFormat = "$count `as` custom<OneSize>($symbol) attr-dict `:` type($count)";
  let hasVerifier = 1;
}

class Benday_MarkOp<string mnemonic, string text>
    : Benday_Op<mnemonic, [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = text;
  let arguments = (ins Benday_Tensor:$input);
  let results = (outs Benday_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Benday_DetachOp : Benday_MarkOp<"detach", "Its input, through which no gradient flows">;
def Benday_WatchOp : Benday_MarkOp<"watch", "Its input, kept from rewrites so that it has a gradient of its own">;

def Benday_GradOp : Benday_Op<"grad", [Pure, RangedTypesMatchWith<
    "each gradient has the type of its tensor", "wrt", "gradients", "$_self">]> {
  let summary = "The gradients of the sum of `loss`, which --benday-autodiff works out";
  let description = [{
    Example: `%dw = benday.grad %loss wrt %w : tensor<f32> wrt tensor<3xf32>`
  }];
  let arguments = (ins Benday_FloatTensor:$loss, Variadic<Benday_FloatTensor>:$wrt);
  let results = (outs Variadic<Benday_FloatTensor>:$gradients);
  let assemblyFormat = "$loss `wrt` $wrt attr-dict `:` type($loss) `wrt` type($wrt)";
}

def Benday_ScanOp : Benday_Op<"scan", [RecursiveMemoryEffects, AttrSizedOperandSegments, SingleBlock]> {
  let summary = "Runs its body for each step of some sequences, passing states on";
  let description = [{
    This is the one loop: every recurrent layer is a scan over its cell. The body takes the states,
    then one step of each sequence, and yields the next states, then one step of each output. It
    may use values from outside. The results are the last states, then the outputs. A `reverse`
    scan goes from the last step to the first, and stores each output at its own step.

    With `lengths` the scan is ragged: a batch of N rows, each with its own number of steps.
    Sequences and outputs are [steps, N, ...], or with `starts` they are [all steps, ...] and row n
    begins at `starts[n]`. Outputs are zero where no row has a step. A step works only on the rows
    that have it, in some order. Their number is the symbol `local(rows:N)`, which the scan defines.
    A state that the body sees with that size first is [N, ...] outside; the rows share any other.

    (C1) There is a sequence, and all are equally long. (C2) The types agree as described.
    (C3) The steps of the rows exist and do not overlap, which a `benday.check` must see to.
  }];
  let arguments = (ins Variadic<Benday_Tensor>:$states, Variadic<Benday_Tensor>:$sequences,
                       Optional<1DTensorOf<[I64]>>:$lengths, Optional<1DTensorOf<[I64]>>:$starts,
                       UnitAttr:$reverse);
  let results = (outs Variadic<Benday_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    (`reverse` $reverse^)? `states` `(` $states `)` `sequences` `(` $sequences `)`
    (`lengths` `(` $lengths^ `)`)? (`starts` `(` $starts^ `)`)? attr-dict-with-keyword
    `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = [{
    /// The size of the sequences' first axis.
    Size getLength();
    /// How many rows a step of a ragged scan works on.
    Size getLiveRows();
    /// The axes that a sequence has in place of the rows of a ragged step, or before a plain one.
    Sizes getOuterShape();
    ::mlir::RankedTensorType getStepType(::mlir::Value sequence);
    ::mlir::RankedTensorType getSequenceType(::mlir::Value step);
    /// Whether the state at `index` has a part for each row of a ragged scan.
    bool hasRows(size_t index);
    /// Makes a scan like this one before it, which takes this one's body. Its outputs are whatever
    /// the body now yields.
    ScanOp rebuild(::mlir::ValueRange states, ::mlir::ValueRange sequences);
  }];
  let hasRegionVerifier = 1;
}

def Benday_IfOp : Benday_Op<"if", [RecursiveMemoryEffects, SingleBlock, NoRegionArguments]> {
  let summary = "Runs one of two regions";
  let description = [{ (C1) Both yield the types of the results. }];
  let arguments = (ins 0DTensorOf<[I1]>:$condition);
  let results = (outs Variadic<Benday_Tensor>:$results);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    $condition attr-dict-with-keyword `:` functional-type($condition, $results) $thenRegion `else` $elseRegion
  }];
  let hasRegionVerifier = 1;
}

def Benday_KernelOp : Benday_Op<"kernel", [RecursiveMemoryEffects, SingleBlock, NoRegionArguments]> {
  let summary = "Ops that run as one loop nest";
  let description = [{
    Only what is yielded goes to memory.

    (C1) It yields the types of the results, of which there is at least one. They have one shape.
    (C2) The body holds only elementwise ops, gathers and reductions. It uses each, and yields only theirs.
    (C3) The reductions share one input shape and one set of axes.
    (C4) Each op has the shape of the results, or that of the reductions' input.
    (C5) A gather's `data` comes from outside.
  }];
  let results = (outs Variadic<Benday_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword `->` type($results) $region";
  let hasRegionVerifier = 1;
}

def Benday_YieldOp : Benday_Op<"yield", [Pure, Terminator, ParentOneOf<["ScanOp", "IfOp", "KernelOp"]>]> {
  let summary = "Ends a region with its results";
  let arguments = (ins Variadic<Benday_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif
