"""What onnxruntime's scripts ask of the module before they make a session."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

CPU = "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, object]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, object]]


def get_available_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """lonnx has no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """lonnx reports only warnings and errors, as Python's own."""
    if severity < 2:
        warnings.warn("the severity is ignored: lonnx keeps no log", stacklevel=2)


def unmet(providers: Providers | None) -> Iterator[str]:
    """A list that names the CPU is met, since onnxruntime goes on past a provider that it lacks."""
    given = [providers] if isinstance(providers, str) else providers or ()
    names = [provider if isinstance(provider, str) else provider[0] for provider in given]
    if names and CPU not in names:
        yield f"the providers {names} are ignored: lonnx runs on the CPU"
