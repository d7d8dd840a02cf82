"""`InferenceSession`."""

import copy
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from .. import _native
from .._arguments import read_model
from .._native import Error, call_if_types_match
from ._binding import IOBinding
from ._description import Description, ModelMetadata, NodeArg
from ._environment import PROVIDER, Providers, defaults, thread_count, warn_of_other_providers
from ._errors import CompileFailure, Fail, InvalidArgument, NoSuchFile, ReadFailure
from ._options import RunOptions, SessionOptions
from ._profile import Profile
from ._runner import Feed, Runner
from ._values import OrtValue

ProviderOptions = Sequence[Mapping[Any, Any]]


def _read(source: str | bytes) -> _native.ModelFile:
    try:
        return read_model(source)
    except Error as error:
        is_missing = isinstance(source, str) and not os.path.exists(source)
        raise (NoSuchFile if is_missing else ReadFailure)(*error.args) from None


class InferenceSession:
    """A model that benday compiles, behind ONNX Runtime's interface. Any threads may run it."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        warn_of_other_providers(providers)
        source = os.fspath(path_or_bytes)
        options = copy.copy(sess_options or SessionOptions())

        # Packages read these, though ONNX Runtime means them to be private.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options
        self._providers = [PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {PROVIDER: {}}

        # The rest is kept apart from what subclasses may add.
        self.__profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self.__profile_start = self.__profile.start_ns if self.__profile else 0
        file = _read(source)
        try:
            if arrays := {name: value.numpy() for name, value in options._initializers.items()}:
                file = _native.with_initializers(file, arrays)
            self.__description = description = Description(file, options)
            self.__runner = Runner(file, description, thread_count(options), defaults.seed)
            if options.optimized_model_filepath:
                _native.save_model(file, options.optimized_model_filepath)
        except Error as error:
            raise CompileFailure(*error.args) from None
        self.__is_plain = not self.__profile and not self.__runner.gives_maps
        self._inputs_meta = description.input_args(description.required)
        self._outputs_meta = description.output_args()
        self._overridable_initializers = description.input_args(description.overridable)
        self._model_meta = description.metadata

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or all of them, for the inputs {name: array}."""
        # A run like the last, on arrays of the right types, goes straight to the compiled code.
        runner = self.__runner
        model, input_count, pick_inputs = runner.latest
        if (
            self.__is_plain
            and len(input_feed) == input_count
            and not (run_options and run_options.terminate)
        ):
            try:
                results = call_if_types_match(model, pick_inputs(input_feed))
                if results is not None:
                    if not output_names or output_names == runner.output_names:
                        return results
                    chosen = []
                    for name in output_names:  # A comprehension would cost a call.
                        chosen.append(results[runner.positions[name]])
                    return chosen
            except (KeyError, Error):
                pass  # The long way finds another route, or words the refusal.
        return self.__run(output_names, input_feed, {}, run_options)

    def __run(
        self,
        names: Sequence[str] | None,
        feed: Feed,
        destinations: Feed,
        options: RunOptions | None,
    ) -> list[Any]:
        if options and options.terminate:
            raise Fail("the run was not started, since its options have terminate set")
        with self.__profile.of_run() if self.__profile else nullcontext():
            return self.__runner.run(names or self.__runner.output_names, feed, destinations)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.__run(output_names, input_dict_ort_values, {}, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs it, and then calls `callback(outputs, user_data, error_text)`."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, problem = self.run(output_names, feed, run_options), ""
            except Exception as error:  # Or else the caller would wait for ever.
                outputs, problem = [], str(error)
            callback(outputs, user_data, problem)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not (names := list(iobinding._destinations)):
            raise InvalidArgument("the binding has no output; add one with bind_output")
        results = self.__run(names, iobinding._inputs, iobinding._destinations, run_options)
        iobinding._results = dict(zip(names, results, strict=True))

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, which a run may replace."""
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        warn_of_other_providers(providers)

    def disable_fallback(self) -> None:
        """There is only one provider."""

    enable_fallback = disable_fallback

    def get_profiling_start_time_ns(self) -> int:
        return self.__profile_start

    def end_profiling(self) -> str:
        """Writes the trace and returns its path, which is empty if there is no trace."""
        profile, self.__profile = self.__profile, None
        self.__is_plain = not self.__runner.gives_maps
        return profile.write() if profile else ""

    @property
    def benday_model(self) -> _native.Model:
        """The compiled model that the latest run called."""
        return self.__runner.latest.model
