"""PopART's sessions. A step is a number of calls of one compiled stream."""

import enum
import json
import math
import operator
import os
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arguments import Source, read_model
from .._arrays import Port
from .._native import Error
from .._optimizers import Optimizer
from .._patterns import Patterns
from ._builder import TensorInfo
from ._dataflow import DataFlow, InputShapeInfo, PyStepIO, PyWeightsIO, readable, writable
from ._devices import DeviceInfo
from ._graphcore import ReductionType
from ._host_weights import HostWeights
from ._session_options import SessionOptions
from ._step import Step
from ._supported import popart_type

IrSerializationFormat = enum.Enum("IrSerializationFormat", ["JSON"])

_RANDOM_STATE = "Random___state"


class popart_internal_exception(Error):
    """PopART's name for a fault of its own."""


class popart_runtime_error(Error):
    """A refusal by compiled code, in the middle of a `run`."""


class OutOfMemoryException(Error):
    """PopART's name for a model that does not fit an IPU."""


def _require(parameter: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise Error(f"{parameter} takes a benday.{kind.__name__}, not {value!r}")


def _fixed_info(port: Port) -> TensorInfo:
    sizes = [size for size in port.shape or () if isinstance(size, int)]
    if port.shape is None or len(sizes) != len(port.shape):
        raise Error(f'the shape of "{port.name}" is left open; fix it with InputShapeInfo.add')
    return TensorInfo(port.dtype, sizes)


class Session:
    """What inference and training share. The constructor compiles, and refuses a wrong graph."""

    def __init__(
        self,
        fnModel: Source,
        dataFlow: DataFlow,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None,
        patterns: Patterns | None,
        userOptions: SessionOptions | None,
        **training: Any,
    ) -> None:
        options = SessionOptions() if userOptions is None else userOptions
        shapes = InputShapeInfo() if inputShapeInfo is None else inputShapeInfo
        _require("dataFlow", dataFlow, DataFlow)
        _require("deviceInfo", deviceInfo, DeviceInfo)
        _require("inputShapeInfo", shapes, InputShapeInfo)
        _require("userOptions", options, SessionOptions)
        options._check()

        self.dataFlow = dataFlow
        sizes = {id: info.shape() for id, info in shapes._infos.items()}
        self._file = read_model(fnModel).with_shapes(sizes)
        if options.groupNormStridedChannelGrouping:
            self._file = read_model(_native.with_strided_groups(self._file))
        self._accumulation = options._accumulation()
        self._has_constant_weights = bool(options.constantWeights) and not training
        self._settings = dict(
            training,
            shapes=sizes,
            patterns=Patterns(patterns.enabled()) if isinstance(patterns, Patterns) else patterns,
            accumulation=self._accumulation,
            mean_accumulation=options.accumulationAndReplicationReductionType is ReductionType.Mean,
            constant_weights=self._has_constant_weights,
        )
        self._step = Step(self._file, dataFlow.anchors(), **self._settings)
        self._stream = self._step.stream
        self._inputs = {port.name: _fixed_info(port) for port in self._stream.inputs}
        self._anchors = {id: _fixed_info(port) for id, port in self._step.outputs.items()}
        self._host = HostWeights(self._file, self._stream, self._has_constant_weights)
        self._seed = 0
        self._is_prepared = False

    def _require_prepared(self, method: str) -> None:
        if not self._is_prepared:
            raise Error(f"{method} was called before prepareDevice; call prepareDevice first")

    @property
    def replicationFactor(self) -> int:
        return 1

    @property
    def accumulationFactor(self) -> int:
        return self._accumulation

    def prepareDevice(self, loadEngine: bool = True) -> None:
        """Makes the session ready to run, with the model's own weights."""
        self._is_prepared = True

    def getInfo(self, id: str) -> TensorInfo:
        """The type and shape that a tensor has in one iteration."""
        if id in self._host:
            return self._host.info(id)
        known = self._anchors.get(id) or self._inputs.get(id)
        return known or _fixed_info(Step(self._file, [id], **self._settings).outputs[id])

    def _step_info(self, id: str) -> TensorInfo:
        """The type and shape of an anchor's array."""
        info = self._anchors[id]
        axes = self.dataFlow.art(id)._leading_axes(
            self.dataFlow.batchesPerStep(), self._accumulation
        )
        return TensorInfo(info.data_type(), axes + info.shape())

    def initAnchorArrays(self) -> dict[str, NDArray[Any]]:
        """A new array for each anchor, to be the outputs of a `PyStepIO`."""
        infos = {id: self._step_info(id) for id in self._anchors}
        return {id: np.zeros(info.shape(), info.data_type_lcase()) for id, info in infos.items()}

    def _inputs_by_call(self, stepio: PyStepIO, calls: int) -> list[NDArray[Any]]:
        leading = [n for n in (self.dataFlow.batchesPerStep(), self._accumulation) if n != 1]
        arrays = []
        for id, info in self._inputs.items():
            if id not in stepio._inputs:
                given = list(stepio._inputs)
                raise Error(f'the PyStepIO has no input "{id}", only {given}; add it')
            whole = TensorInfo(info.data_type(), leading + info.shape())
            array = readable(f'the input "{id}"', stepio._inputs[id], whole)
            arrays.append(array.reshape(calls, *info.shape()))
        return arrays

    def _outputs(self, stepio: PyStepIO) -> list[NDArray[Any]]:
        for id in stepio._outputs:
            if id not in self._anchors:
                raise Error(f'the PyStepIO\'s output "{id}" is no anchor; add it to the DataFlow')
        for id in self._anchors:
            if id not in stepio._outputs:
                raise Error(f'the PyStepIO has no output "{id}"; pass it initAnchorArrays()')
        return [
            writable(f'the output "{id}"', stepio._outputs[id], self._step_info(id))
            for id in self._anchors
        ]

    def run(self, stepio: PyStepIO, debugName: str = "") -> None:
        """Takes one step. If it is refused, the weights and the outputs stay as they were."""
        self._require_prepared("run")
        _require("run", stepio, PyStepIO)
        batches, accumulation = self.dataFlow.batchesPerStep(), self._accumulation
        calls = batches * accumulation
        inputs = self._inputs_by_call(stepio, calls)
        outputs = self._outputs(stepio)
        kinds = [self.dataFlow.art(id) for id in self._anchors]
        records = [
            np.zeros([math.prod(kind._leading_axes(batches, accumulation)), *info.shape()], y.dtype)
            for kind, info, y in zip(kinds, self._anchors.values(), outputs, strict=True)
        ]

        # A call that is refused changes nothing, so only earlier calls may have to be undone.
        before = self._stream.state if calls > 1 else {}
        try:
            for call in range(calls):
                values = self._step(array[call, ...] for array in inputs)
                for kind, rows, value in zip(kinds, records, values, strict=True):
                    kind._record(rows, value, call, accumulation)
        except BaseException as error:
            self._stream.set_state(before)
            if isinstance(error, Error):
                raise popart_runtime_error(*error.args) from None
            raise
        for output, rows in zip(outputs, records, strict=True):
            output[...] = rows.reshape(output.shape)

    def weightsFromHost(self) -> None:
        """Makes the host's weights and optimizer state the running ones."""
        self._require_prepared("weightsFromHost")
        self._host.upload()

    def weightsToHost(self) -> None:
        """Makes the running weights and optimizer state the host's."""
        self._require_prepared("weightsToHost")
        self._host.download()

    def readWeights(self, weightsIo: PyWeightsIO) -> None:
        """Fills the arrays with the host's weights. Call `weightsToHost` first."""
        self._require_prepared("readWeights")
        _require("readWeights", weightsIo, PyWeightsIO)
        self._host.read_into(weightsIo._weights)

    def writeWeights(self, weightsIo: PyWeightsIO) -> None:
        """Copies the arrays into the host's weights. Call `weightsFromHost` next."""
        self._require_prepared("writeWeights")
        _require("writeWeights", weightsIo, PyWeightsIO)
        self._host.write(weightsIo._weights)

    def resetHostWeights(
        self,
        modelProtoOrFilename: Source,
        ignoreWeightsInModelWithoutCorrespondingHostWeight: bool = False,
    ) -> None:
        """Takes the host's weights from another model. Call `weightsFromHost` next."""
        self._require_prepared("resetHostWeights")
        arrays = _native.initializers(read_model(modelProtoOrFilename))
        if ignoreWeightsInModelWithoutCorrespondingHostWeight:
            arrays = {id: array for id, array in arrays.items() if id in self._host}
        self._host.take_from_model(arrays)

    def modelToHost(self, fn: str | os.PathLike[str]) -> None:
        """Saves the model with the running weights and the optimizer's state."""
        self._require_prepared("modelToHost")
        _native.save_with_float_data(self._file, self._host.latest(), fn)

    def getRandomSeed(self) -> int:
        """What `setRandomSeed` was last given, or 0."""
        return self._seed

    def setRandomSeed(self, seedValue: SupportsIndex) -> None:
        """Starts the random operators again. The same seed gives the same sequence."""
        self._require_prepared("setRandomSeed")
        if not isinstance(seedValue, SupportsIndex) or not 0 <= operator.index(seedValue) < 2**64:
            raise Error(f"a seed is an integer from 0 to 2**64 - 1, not {seedValue!r}")
        self._seed = operator.index(seedValue)
        if _RANDOM_STATE in self._stream.state:
            self._stream.set_state({_RANDOM_STATE: np.array([self._seed, 0], np.uint64)})

    def _serializeIr(self, format: IrSerializationFormat) -> str:
        """JSON text of {graph: [{"type": ...}]}, with benday's ops as the patterns leave them."""
        _require("_serializeIr", format, IrSerializationFormat)
        graphs = {
            f"subgraph{index}" if index else "maingraph": [{"type": popart_type(op)} for op in ops]
            for index, ops in enumerate(_native.list_operations(self._file, self._step.options))
        }
        return json.dumps(graphs)


class InferenceSession(Session):
    """Runs a model, given as bytes or a path, and returns the anchors of `dataFlow`."""

    def __init__(
        self,
        fnModel: Source,
        dataFlow: DataFlow,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None = None,
        patterns: Patterns | None = None,
        userOptions: SessionOptions | None = None,
        name: str = "inference",
    ) -> None:
        super().__init__(fnModel, dataFlow, deviceInfo, inputShapeInfo, patterns, userOptions)


class TrainingSession(Session):
    """Trains a model: each batch updates its weights to lower `loss`, a tensor of one element."""

    def __init__(
        self,
        fnModel: Source,
        dataFlow: DataFlow,
        loss: str,
        optimizer: Optimizer,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None = None,
        patterns: Patterns | None = None,
        userOptions: SessionOptions | None = None,
        name: str = "training",
    ) -> None:
        if not isinstance(loss, str) or not loss:
            raise Error(f"loss takes the id of a tensor, not {loss!r}")
        super().__init__(
            fnModel,
            dataFlow,
            deviceInfo,
            inputShapeInfo,
            patterns,
            userOptions,
            loss=loss,
            optimizer=optimizer,
        )

    def updateOptimizerFromHost(self, optimizer: Optimizer) -> None:
        """Takes over the values of an optimizer of the same class, without a compile."""
        self._require_prepared("updateOptimizerFromHost")
        _require("updateOptimizerFromHost", optimizer, Optimizer)
        self._stream.set_optimizer(optimizer)
