"""The builder's methods for the operators of the domain ai.benday."""

from ._graphcore import Ids, NodeSink, with_popart_keywords


@with_popart_keywords
class AiBenday:
    """`builder.aiBenday`: the recurrent operators that ONNX lacks."""

    def __init__(self, builder: NodeSink) -> None:
        self._builder = builder

    def lodlstm(
        self,
        args: Ids,
        use_peepholes: bool = False,
        is_reverse: bool = False,
        gate_activation: str = "sigmoid",
        cell_activation: str = "tanh",
        candidate_activation: str = "tanh",
        debugContext: str = "",
    ) -> list[str]:
        """From [Input, Offsets, Weight, Bias, H0?, C0?]: [Hidden, Cell].

        The sequences lie back to back in the rows of Input, and Offsets says where each begins.
        """
        attributes = {
            "use_peepholes": int(use_peepholes),
            "is_reverse": int(is_reverse),
            "gate_activation": gate_activation,
            "cell_activation": cell_activation,
            "candidate_activation": candidate_activation,
        }
        return self._builder._add_node("ai.benday", "LodLSTM", args, 2, attributes, debugContext)
