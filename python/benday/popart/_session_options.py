"""PopART's session options: those that have an effect, those that need none, and the refused."""

import copy
import enum
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from .._native import Error
from ._dataflow import positive_count
from ._graphcore import ReductionType

VirtualGraphMode = enum.Enum("VirtualGraphMode", ["Off", "Manual", "Auto", "ExecutionPhases"])
SubgraphCopyingStrategy = enum.Enum("SubgraphCopyingStrategy", ["OnEnterAndExit", "JustInTime"])
RecomputationType = enum.Enum(
    "RecomputationType", ["NoRecompute", "Standard", "NormOnly", "RecomputeAll", "Pipeline"]
)
RecomputeType = enum.Enum("RecomputeType", ["Undefined", "Checkpoint", "Recompute", "Recomputed"])
MergeVarUpdateType = enum.Enum("MergeVarUpdateType", ["Off", "All", "AutoLoose", "AutoTight"])
MeanReductionStrategy = enum.Enum("MeanReductionStrategy", ["Running", "Post"])
SyntheticDataMode = enum.Enum(
    "SyntheticDataMode", ["Off", "Zeros", "RandomNormal", "RandomUniform"]
)

# These tune an IPU's speed, memory or rounding, or report on it. The values are the defaults.
_IGNORED: dict[str, object] = {
    "aliasZeroCopy": False,
    "autoRecomputation": RecomputationType.NoRecompute,
    "batchSerializationSettings": SimpleNamespace(factor=0),
    "cachePath": "session_cache",
    "compileEngine": True,
    "convolutionOptions": {},
    "decomposeGradSum": False,
    "defaultBufferingDepth": 1,
    "defaultPrefetchBufferingDepth": 1,
    "delayVarUpdates": True,
    "disableGradAccumulationTensorStreams": False,
    "dotChecks": set(),
    "dotOpNames": False,
    "enableEngineCaching": False,
    "enableExplicitMainLoops": False,
    "enableFloatingPointChecks": False,
    "enableFullyConnectedPass": True,
    "enableInplaceAmbiguityChecking": False,
    "enableNonStableSoftmax": False,
    "enableOutlining": True,
    "enableOutliningCopyCostPruning": True,
    "enablePipelining": False,
    "enablePrefetchDatastreams": True,
    "enableSerializedMatmuls": True,
    "enableStableNorm": False,
    "enableStochasticRounding": False,
    "engineOptions": {},
    "executionPhaseSettings": SimpleNamespace(phases=0, stages=2),
    "explicitRecomputation": False,
    "exportPoplarComputationGraph": False,
    "exportPoplarVertexGraph": False,
    "gclOptions": {},
    "instrumentWithHardwareCycleCounter": False,
    "logDir": "",
    "lstmOptions": {},
    "matmulOptions": {},
    "meanAccumulationAndReplicationReductionStrategy": MeanReductionStrategy.Post,
    "mergeVarUpdate": MergeVarUpdateType.Off,
    "mergeVarUpdateMemThreshold": 1_000_000,
    "numIOTiles": 0,
    "opxAliasChecking": False,
    "opxModifyChecking": False,
    "outlineSequenceBreakCost": 10000.0,
    "outlineThreshold": 1.0,
    "partialsTypeMatMuls": "",
    "rearrangeAnchorsOnHost": True,
    "reportOptions": {},
    "scheduleNonWeightUpdateGradientConsumersEarly": False,
    "separateCallOpPdfs": True,
    "subgraphCopyingStrategy": SubgraphCopyingStrategy.OnEnterAndExit,
    "swapLimitScheduler": 10**9,
    "timeLimitScheduler": 1e9,
    "useHostCopyOps": False,
    "virtualGraphMode": VirtualGraphMode.Off,
}

# Any other value of these would change results, in a way that benday lacks.
_FIXED: dict[str, object] = {
    "automaticLossScalingSettings": SimpleNamespace(enabled=False),
    "enableDistributedReplicatedGraphs": False,
    "enableLoadAndOffloadRNGState": False,
    "globalReplicationFactor": 1,
    "syntheticDataMode": SyntheticDataMode.Off,
}


class SessionOptions:
    """Options of a session. Those that only tune an IPU are accepted too, and ignored.

    Attributes:
        constantWeights: Lets inference fold the weights, so that they cannot be written.
        groupNormStridedChannelGrouping: Puts channel c in group c mod G.
        enableGradientAccumulation: Makes each batch `accumulationFactor` micro-batches.
        accumulationAndReplicationReductionType: Whether their gradients are summed or averaged.
    """

    def __init__(self) -> None:
        vars(self).update(
            copy.deepcopy(_IGNORED | _FIXED),
            constantWeights=True,
            groupNormStridedChannelGrouping=False,
            enableGradientAccumulation=False,
            accumulationFactor=1,
            accumulationAndReplicationReductionType=ReductionType.Sum,
            enableReplicatedGraphs=False,
            replicatedGraphCount=1,
        )

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: object) -> None:
        if name not in vars(self):
            raise Error(
                f'benday does not know the session option "{name}", so it cannot tell whether it '
                "changes results; check its spelling, or leave it out"
            )
        vars(self)[name] = value

    def _check(self) -> None:
        for name, default in _FIXED.items():
            if getattr(self, name) != default:
                raise Error(
                    f'the session option "{name}" would change results, and is not implemented; '
                    "leave it at its default"
                )
        if self.enableReplicatedGraphs and self.replicatedGraphCount != 1:
            raise Error(
                f'the session option "replicatedGraphCount" is {self.replicatedGraphCount}, but '
                '"enableReplicatedGraphs" is not implemented; use gradient accumulation instead'
            )
        reduction = self.accumulationAndReplicationReductionType
        if reduction not in (ReductionType.Sum, ReductionType.Mean):
            raise Error(
                f'the session option "accumulationAndReplicationReductionType" is {reduction}; '
                "choose ReductionType.Sum or ReductionType.Mean"
            )

    def _accumulation(self) -> int:
        if not self.enableGradientAccumulation:
            return 1
        return positive_count("accumulationFactor", self.accumulationFactor)
