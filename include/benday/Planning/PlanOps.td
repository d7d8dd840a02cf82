// The ops in which planning works: loop nests over strided memory.

#ifndef BENDAY_PLANNING_PLANOPS_TD
#define BENDAY_PLANNING_PLANOPS_TD

include "benday/Dialect/Base.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::benday";
  let summary = "Kernels as loop nests over strided memory";
  let description = [{
    From `--benday-place` to `--benday-outline`, each kernel is a `plan.nest` in `@run` or in
    `@prepare`. Memory is a `memref` of bytes or the name of a `memref.global`. An access at the
    indices `i` of the nest's axes goes to the element `shift + offset + dot(i, strides)`.
    Lengths, offsets and strides are sizes, so they may be formulas. Where a buffer's length is one,
    its type has the usual value, and its `memref.alloc` has the formula as `benday.bytes`.
  }];
  let dependentDialects = ["::benday::BendayDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Plan_Number<string usual, string text> : DefaultValuedParameter<"int64_t", usual, text>;

def Plan_ScheduleAttr : AttrDef<Plan_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a loop nest runs";
  let description = [{
    The loops nest in the order of their axes. Each pass of planning fills in more of this, and it
    ends up on the kernel's first `linalg.generic`.

    Example: `#plan.schedule<tile = [6, 16, 1], lanes = 1, width = 8>`
  }];
  let parameters = (ins
    OptionalParameter<"::mlir::DenseI64ArrayAttr", "How many indices of each axis one trip covers">:$tile,
    Plan_Number<"-1", "The axis that vectors run along">:$lanes,
    Plan_Number<"1", "The elements in a vector">:$width,
    Plan_Number<"1", "Sets of accumulators that take turns, to hide the latency of a small tile">:$chains,
    Plan_Number<"1", "How many rows of a product share the vector in which its lanes end">:$folds,
    Plan_Number<"-1", "The reducing axis along which sums start afresh">:$restart_axis,
    Plan_Number<"0", "After how many indices they do">:$restart_after,
    Plan_Number<"0", "1 if the next panel of the packed terms is fetched while this one is in use">:$panels_ahead,
    Plan_Number<"0", "How many tiles ahead the results, and the inputs beside them, are fetched">:$tiles_ahead,
    Plan_Number<"0", "1 if the outermost loop runs backwards in every other step">:$alternates,
    Plan_Number<"-1", "The axis that threads divide">:$split,
    Plan_Number<"1", "Into how many parts">:$parts);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Plan_NestOp : Op<Plan_Dialect, "nest", [
    RecursiveMemoryEffects, SingleBlock, NoTerminator, NoRegionArguments, AttrSizedOperandSegments]> {
  let summary = "Runs its body for each index of some axes";
  let description = [{
    The body works on single elements, as tensors of rank 0, with benday's elementwise ops,
    `benday.constant`, `benday.extent` and the ops below. What feeds a `plan.accumulate` is a *term*,
    and runs for each index of all axes. The rest runs once for each index of the `parallel` ones.
    `where` gives each symbol its value, `step` counts the steps of the scan around the nest, and
    `cycles` is the estimate for its tile.

    (C1) The body holds only those ops, and ends in writes, or in one `plan.write_at`.
    (C2) A nest has `reducing` axes only if it accumulates or has a `plan.write_at`, which has no others.
    (C3) What is read is either a term or not, and no term depends on an accumulated value.
    (C4) Each access has a stride for each axis. Only terms move along the reducing ones.
    (C5) No axis is empty, and each symbol has a value. (C6) The schedule fits the axes.
    (C7) Only a term is packed, and only once the nest has a tile with lanes.

    Example:
    ```mlir
    plan.nest [120, 128] reducing [256] {
      %x = plan.read %arg0 : memref<122880xi8> strides [256, 0, 1] -> tensor<f32>
      %w = plan.read @weight_0 strides [0, 1, 128] -> tensor<f32>
      %product = benday.mul %x, %w : tensor<f32>
      %sum = plan.accumulate sum %product : tensor<f32>
      plan.write %sum to %arg1 : memref<61440xi8> strides [128, 1, 0] : tensor<f32>
    }
    ```
  }];
  let arguments = (ins Benday_SizesAttr:$parallel, OptionalAttr<Benday_SizesAttr>:$reducing,
                       OptionalAttr<Benday_SizesAttr>:$symbols, Variadic<Index>:$values,
                       Optional<Index>:$step, OptionalAttr<Plan_ScheduleAttr>:$schedule,
                       OptionalAttr<I64Attr>:$cycles);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    custom<SizeList>($parallel) (`reducing` custom<SizeList>($reducing)^)?
    (`where` custom<SizeList>($symbols)^ `=` `[` $values `]`)? (`step` $step^)?
    (`schedule` `` $schedule^)? (`cycles` $cycles^)? attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    /// The ops that feed an accumulator, and the accumulators.
    ::llvm::DenseSet<::mlir::Operation *> findTerms();
    /// The sizes of the axes, and then all that the body mentions.
    Sizes listSizes();
  }];
  let hasRegionVerifier = 1;
}

def Plan_Element : 0DTensorOf<[Benday_Float, Benday_Integer]>;
def Plan_Bytes : ConfinedType<MemRefRankOf<[I8], [1]>, [HasStaticShapePred]>;

def Plan_SizeOrZero : DefaultValuedAttr<Benday_OneSize, "::benday::Size(0)">;

class Plan_InnerOp<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits # [HasParent<"NestOp">]>;

class Plan_AccessOp<string mnemonic, MemoryEffect effect, dag own, string before, string after>
    : Plan_InnerOp<mnemonic, [MemoryEffects<[effect]>, AttrSizedOperandSegments]> {
  let arguments = !con(own, (ins Optional<Plan_Bytes>:$memory, OptionalAttr<FlatSymbolRefAttr>:$global,
                                 Optional<Index>:$shift, Plan_SizeOrZero:$offset, Benday_SizeList:$strides));
  let assemblyFormat = before # [{ ($memory^ `:` type($memory))? ($global^)? (`shift` $shift^)?
                                   (`offset` custom<OneSize>($offset)^)?
                                   `strides` custom<SizeList>($strides) }] # after;
}

def Plan_ReadOp : Plan_AccessOp<"read", MemRead,
    (ins UnitAttr:$to_pack, Plan_SizeOrZero:$panel_stride), "",
    "(`to_pack` $to_pack^)? (`panels` custom<OneSize>($panel_stride)^)? attr-dict `->` type($result)"> {
  let summary = "Reads an element";
  let description = [{
    `to_pack` asks `--benday-pack` for a packed copy. Along the lanes, such a copy is cut into
    `panels` that are one tile wide and lie that far apart.
  }];
  let results = (outs Plan_Element:$result);
}

def Plan_WriteOp : Plan_AccessOp<"write", MemWrite, (ins Plan_Element:$value), "$value `to`",
                                 "attr-dict `:` type($value)"> {
  let summary = "Writes an element, after all that the same indices read";
}

defvar Plan_Table = (ins 0DTensorOf<[I64]>:$index, Benday_SizesAttr:$length, Benday_OneSize:$spacing);
defvar Plan_TableFormat = "`at` $index `of` custom<SizeList>($length) `spacing` custom<OneSize>($spacing) attr-dict ";

def Plan_ReadAtOp : Plan_AccessOp<"read_at", MemRead, Plan_Table, "",
                                  Plan_TableFormat # "`:` type($index) `->` type($result)"> {
  let summary = "Reads `index` times `spacing` further on; the index is kept below `length`";
  let results = (outs Plan_Element:$result);
}

def Plan_WriteAtOp : Plan_AccessOp<"write_at", MemWrite,
    !con((ins Benday_Combiner:$combiner, Plan_Element:$value), Plan_Table), "$combiner $value `to`",
    Plan_TableFormat # "`:` type($value) `,` type($index)"> {
  let summary = "Combines `value` into the element that `plan.read_at` would read, or for a negative `index` into the last";
}

def Plan_PositionOp : Plan_InnerOp<"position"> {
  let summary = "The number `offset + dot(i, strides)`";
  let arguments = (ins Plan_SizeOrZero:$offset, Benday_SizeList:$strides);
  let results = (outs 0DTensorOf<[I64]>:$result);
  let assemblyFormat = [{
    (`offset` custom<OneSize>($offset)^)? `strides` custom<SizeList>($strides) attr-dict `:` type($result)
  }];
}

def Plan_AccumulateOp : Plan_InnerOp<"accumulate", [Pure, AllTypesMatch<["term", "result"]>]> {
  let summary = "Combines a term over the reducing axes";
  let arguments = (ins Benday_Combiner:$combiner, Plan_Element:$term);
  let results = (outs Plan_Element:$result);
  let assemblyFormat = "$combiner $term attr-dict `:` type($result)";
}

def Plan_Word : AnyTypeOf<[I16, I32, FixedVectorOfRankAndType<[1], [I16, I32]>]>;
def Plan_Total : AnyTypeOf<[I32, F32, FixedVectorOfRankAndType<[1], [I32, F32]>]>;

def Plan_AddDotOp : Op<Plan_Dialect, "add_dot", [Pure, Elementwise, AllTypesMatch<["total", "result"]>]> {
  let summary = "Adds the `benday.dot` of two words to a total";
  let description = [{
    This is to words what `math.fma` is to floats. It stands in the scalar body of a kernel and
    then in vector code, and `--benday-lower-to-llvm` makes it an instruction of the machine's.

    (C1, C2) As for `benday.dot`.
  }];
  let arguments = (ins I64Attr:$terms,
                       UnitAttr:$is_unsigned, Plan_Word:$lhs, Plan_Word:$rhs, Plan_Total:$total);
  let results = (outs Plan_Total:$result);
  let assemblyFormat = [{
    $terms (`unsigned` $is_unsigned^)? $lhs `,` $rhs `to` $total attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif
