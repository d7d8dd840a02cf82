include "benday/Dialect/ElementwiseOps.td"
include "benday/Dialect/MovementOps.td"
include "benday/Dialect/NetworkOps.td"
include "benday/Dialect/ProgramOps.td"
