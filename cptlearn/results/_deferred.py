"""A number that is worth computing only if someone asks for it."""

from collections.abc import Callable


class Deferred:
    """A value, or a function that gives it once. Pickling keeps the value and not the function."""

    def __init__(self, value: Callable[[], float | None] | float | None = None) -> None:
        self._value = value

    def get(self) -> float | None:
        value = self._value
        self._value = value = value() if callable(value) else value
        return value

    def __reduce__(self) -> tuple:
        return Deferred, (self.get(),)
