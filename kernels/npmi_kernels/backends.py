"""Which back end runs: by name, or the fastest one that passes a check on this device."""

import functools
import importlib
import os
import warnings
from types import ModuleType

import torch

_MODULES = {"reference": "reference", "torch": "torch_ops", "triton": "triton_ops"}


class BackendUnavailable(RuntimeError):
    """The back end that was asked for by name cannot run here."""


def resolve_backend(name: str, device: torch.device | str, dtype: torch.dtype | None = None) -> str:
    """Turn `auto` into `triton` or `torch`, and make sure that a back end named outright can run.

    The first call for a GPU checks the kernels and waits for the result, so make it before capturing a graph.
    `dtype` is that of the head's matrix products, if it is known.
    """
    device = torch.device(device)
    if name == "auto":
        return _best_on_gpu(_indexed(device), dtype) if device.type == "cuda" else "torch"
    if name not in _MODULES:
        raise ValueError(f"unknown back end {name!r}: choose auto, {', '.join(_MODULES)}")
    if name == "triton" and (fault := _triton_fault(_indexed(device), dtype)):
        raise BackendUnavailable(f"the triton back end cannot run on {device}: {fault}")
    return name


@functools.cache
def operations(name: str) -> ModuleType:
    """Imported on first use: Triton exists only on Linux, and reads TRITON_INTERPRET as it loads."""
    return importlib.import_module(f"npmi_kernels.{_MODULES[name]}")


def _indexed(device: torch.device) -> torch.device:
    if device.type == "cuda" and device.index is None and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return device


@functools.cache
def _best_on_gpu(device: torch.device, dtype: torch.dtype | None) -> str:
    if fault := _triton_fault(device, dtype):
        warnings.warn(f"Using the torch back end, as Triton cannot run on {device}: {fault}", stacklevel=4)
        return "torch"
    return "triton"


def _triton_fault(device: torch.device, dtype: torch.dtype | None) -> str | None:
    if device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        return "it needs a CUDA device (or TRITON_INTERPRET=1, Triton's slow interpreter for tests)"
    if (
        dtype == torch.bfloat16
        and device.type == "cuda"
        and torch.cuda.get_device_capability(device) < (8, 0)
    ):
        return "its bfloat16 kernel needs compute capability 8.0 or more"
    return _self_check_fault(device)


@functools.cache
def _self_check_fault(device: torch.device) -> str | None:
    from npmi_kernels.selfcheck import check_against_reference

    try:
        check_against_reference(operations("triton"), device)
    except Exception as error:  # a missing package, compiler or driver, or a wrong result: all mean "no"
        return f"{type(error).__name__}: {error}"
    return None
