"""What all layers with weights share: constant tables, and checkpoints that name their basis."""

import operator
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import torch
from torch import Tensor, nn

Tables = TypeVar("Tables")


class TableModule(nn.Module, Generic[Tables]):
    """A module that works from constants.

    Its constant tables are no buffers. They are made anew from the plan whenever the module moves,
    so `.half().double()` cannot round them, `to_empty` cannot wipe them, and no file stores them.
    """

    _tables: Tables

    def _make_tables(self) -> Tables:
        """Return the constants, on the parameters' device and in their dtype."""
        raise NotImplementedError

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self._refresh_tables()
        return self

    def _refresh_tables(self) -> None:
        with torch.inference_mode(False), torch.no_grad():
            self._tables = self._make_tables()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {key: value for key, value in state.items() if key != "_tables"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._refresh_tables()


class BasisModule(TableModule[Tables]):
    """A module whose parameters are coefficients in a basis."""

    def _fingerprint(self) -> str:
        """Return 16 hexadecimal digits that identify the basis."""
        raise NotImplementedError

    def get_extra_state(self) -> Tensor:
        """Return the basis's fingerprint, a byte to an entry so that casts and averages keep it."""
        return torch.tensor(list(bytes.fromhex(self._fingerprint())), device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Do nothing: the fingerprint is checked before any weight is copied."""

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        metadata, *_, errors = rest
        saved = state_dict.get(f"{prefix}_extra_state")
        if saved is not None:
            found = "".join(f"{round(byte):02x}" for byte in saved.tolist())
            if found != self._fingerprint():
                errors.append(
                    f"the weights of {prefix.rstrip('.') or type(self).__name__} were saved under "
                    f"the basis {found}, but this layer's is {self._fingerprint()}. Build the "
                    "package with the group, features and size that they were trained with."
                )
                return
        super()._load_from_state_dict(state_dict, prefix, *rest)
        if metadata.get("assign_to_params_buffers"):
            self._refresh_tables()


def check_operand(user: str, x: Tensor, parameter: Tensor) -> None:
    """Refuse an input on another device than the layer, or of another dtype outside autocast."""
    if x.device != parameter.device:
        raise ValueError(
            f"{user} expects an input on {parameter.device}, where its weights are, got one on "
            f"{x.device}. Move one of them with .to()."
        )
    if x.dtype != parameter.dtype and not (autocast_dtype(x) and autocast_dtype(parameter)):
        raise TypeError(
            f"{user} expects an input of {parameter.dtype}, like its weights, got {x.dtype}. "
            "Convert one of them with .to()."
        )


def autocast_dtype(x: Tensor) -> torch.dtype | None:
    """Return the dtype to which autocast would convert this operand of a convolution, if any."""
    device = x.device.type
    if device == "meta" or x.dtype == torch.float64 or not x.is_floating_point():
        return None
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


def whole_number(name: str, value: Any, least: int) -> int:
    """Return `value` as an int, or refuse it."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)


def in_dtype(x: Tensor, dtype: torch.dtype) -> Tensor:
    """As `x.to(dtype)`, which takes a microsecond even when it does nothing."""
    return x if x.dtype == dtype else x.to(dtype)
