#ifndef BENDAY_DIALECT_BASE_TD
#define BENDAY_DIALECT_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/TensorEncoding.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Benday_Dialect : Dialect {
  let name = "benday";
  let cppNamespace = "::benday";
  let summary = "Neural networks as a few tensor primitives";
  let description = [{
    A tensor's type has a formula for each `?`, as in `tensor<?x6xf32, #benday.sizes<steps:512>>`,
    so equal types mean equal shapes. As a shorthand, a `?` without formulas is the symbol `extent`,
    whose bound is the module's `benday.extent_bound`. Signless integers are signed. No op
    broadcasts by itself unless it says so. Contract.h says what a whole function must be like.
  }];
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
}

def Benday_SizesAttr : AttrDef<Benday_Dialect, "Sizes", [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "sizes";
  let summary = "Formulas for sizes that only a call will tell";
  let description = [{
    A formula is made of integers, symbols with their bounds, `+`, `-`, `*`, `floordiv`, `min` and
    `max`. It is kept, and printed, in a normal form. `local` marks a symbol that a loop defines,
    and `data` one that a `benday.size` does. `about` gives the value to tune for, if not the bound.

    Example: `#benday.sizes<batch:16, floordiv(steps:512 about 64 + 1, 2), local(rows:4)>`
  }];
  let parameters = (ins AttrParameter<"Sizes", "", "const Sizes &">:$sizes);
  let hasCustomAssemblyFormat = 1;
  let genMnemonicAlias = 1;
}

// The same, for ops whose accessors and builders work in `Sizes` and `Size`.
class Benday_SizesAs<string type, string read, string test>
    : Attr<CPred<"::llvm::isa<::benday::SizesAttr>($_self)" # test>, !tolower(type)> {
  let storageType = "::benday::SizesAttr";
  let returnType = "::benday::" # type;
  let convertFromStorage = "$_self.getSizes()" # read;
  let constBuilderCall = "::benday::SizesAttr::get($_builder.getContext(), $0)";
}
def Benday_SizeList : Benday_SizesAs<"Sizes", "", "">;
def Benday_OneSize : Benday_SizesAs<"Size", ".front()",
                                    " && ::llvm::cast<::benday::SizesAttr>($_self).getSizes().size() == 1">;

// `AllShapesMatch` would take any two `?` for equal.
class Benday_SameSizes<list<string> names>
    : AllMatchSameOperatorTrait<names, "::benday::shapeOf($_self)", "shape">;

class Benday_Op<string mnemonic, list<Trait> traits = []> : Op<Benday_Dialect, mnemonic, traits>;

def Benday_Float : AnyTypeOf<[F16, F32, F64, BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ,
                              F8E8M0FNU, F4E2M1FN]>;
def Benday_Integer : AnyTypeOf<[SignlessIntOfWidths<[1, 2, 4, 8, 16, 32, 64]>,
                                UnsignedIntOfWidths<[2, 4, 8, 16, 32, 64]>]>;

def Benday_Tensor : RankedTensorOf<[Benday_Float, Benday_Integer]>;
def Benday_FixedTensor : StaticShapeTensorOf<[Benday_Float, Benday_Integer]>;
def Benday_FloatTensor : RankedTensorOf<[Benday_Float]>;
def Benday_IntegerTensor : RankedTensorOf<[Benday_Integer]>;
def Benday_BoolTensor : RankedTensorOf<[I1]>;
def Benday_IndexTensor : RankedTensorOf<[I64]>;

def Benday_Combiner : I32EnumAttr<"Combiner", "how two values become one", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Product", 1, "product">,
    I32EnumAttrCase<"Max", 2, "max">,
    I32EnumAttrCase<"Min", 3, "min">,
    I32EnumAttrCase<"Last", 4, "last">]> {
  let cppNamespace = "::benday";
}

#endif
