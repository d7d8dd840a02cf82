"""PopART's choice of named rewrites."""

from collections.abc import Iterable
from typing import Self

from ._native import Error, PatternSet
from ._native import PatternsLevel as PatternsLevel


class Patterns(PatternSet):
    """The rewrites of a level, or only those named. No choice changes a result beyond rounding.

    Each pattern is also a bool attribute, as in `patterns.InPlace = False`.
    """

    def __init__(self, patterns: PatternsLevel | Iterable[str] = PatternsLevel.Default) -> None:
        if isinstance(patterns, PatternsLevel):
            super().__init__(patterns)
            return
        super().__init__(PatternsLevel.NoPatterns)
        if isinstance(patterns, str) or not isinstance(patterns, Iterable):
            raise Error(f"Patterns takes a PatternsLevel or a list of names, not {patterns!r}")
        for name in patterns:
            self.enablePattern(name, True)

    def enablePattern(self, name: str, enabled: bool) -> Self:
        self._enable(str(name), bool(enabled))
        return self

    def enableRuntimeAsserts(self, enabled: bool) -> Self:
        """Has no effect: no pattern is needed for a model to run."""
        return self

    def __getattr__(self, name: str) -> bool:
        try:
            return self.isPatternEnabled(name)
        except Error as error:
            raise AttributeError(str(error)) from None

    def __setattr__(self, name: str, enabled: bool) -> None:
        self.enablePattern(name, enabled)

    def __repr__(self) -> str:
        return f"Patterns({sorted(self.enabled())})"
