benday_tablegen(Dialect/Ops.td Dialect/Dialect.h.inc -gen-dialect-decls)
benday_tablegen(Dialect/Ops.td Dialect/Dialect.cpp.inc -gen-dialect-defs)
benday_tablegen(Dialect/Ops.td Dialect/Attributes.h.inc -gen-attrdef-decls -attrdefs-dialect=benday)
benday_tablegen(Dialect/Ops.td Dialect/Attributes.cpp.inc -gen-attrdef-defs -attrdefs-dialect=benday)
benday_tablegen(Dialect/Ops.td Dialect/Enums.h.inc -gen-enum-decls)
benday_tablegen(Dialect/Ops.td Dialect/Enums.cpp.inc -gen-enum-defs)
benday_tablegen(Dialect/Ops.td Dialect/Ops.h.inc -gen-op-decls)
benday_tablegen(Dialect/Ops.td Dialect/Ops.cpp.inc -gen-op-defs)

benday_station(Dialect USES_MLIR SOURCES
  Composites.cpp
  Contract.cpp
  FloatCodes.cpp
  Folding.cpp
  Machine.cpp
  Ops.cpp
  Scalar.cpp
  Shapes.cpp
  SizesInTypes.cpp
  TensorControl.cpp
  TensorElementwise.cpp
  TensorLayers.cpp
  TensorMovement.cpp
  TensorQuantized.cpp
  TensorSizes.cpp
  TraceSizes.cpp
  Verifiers.cpp)
