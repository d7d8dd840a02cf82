"""PopART's devices and loggers. There is one device, this CPU, and it needs no setting up."""

import enum
import logging
from collections.abc import Mapping
from typing import Self

from .._native import Error

DeviceType = enum.Enum("DeviceType", ["IpuModel", "Cpu", "Ipu", "OfflineIpu", "Sim"])
SyncPattern = enum.Enum("SyncPattern", ["Full", "SinglePipeline", "ReplicaAndLadder"])
DeviceConnectionType = enum.Enum("DeviceConnectionType", ["Always", "OnDemand", "Never"])
DeviceSelectionCriterion = enum.Enum("DeviceSelectionCriterion", ["First", "Random"])


class DeviceInfo:
    """This CPU. A session runs on it whether it is attached or not."""

    type = DeviceType.Cpu

    def __init__(self) -> None:
        self.isAttached = True

    def attach(self) -> bool:
        self.isAttached = True
        return True

    def detach(self) -> None:
        self.isAttached = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


class DeviceManager:
    """Hands out devices."""

    def createCpuDevice(self) -> DeviceInfo:
        return DeviceInfo()

    def createIpuModelDevice(self, options: Mapping[str, object] | None = None) -> DeviceInfo:
        """This CPU, which is what a model of an IPU runs on too."""
        return DeviceInfo()

    def enumerateDevices(self, *criteria: object, **named: object) -> list[DeviceInfo]:
        """The IPUs, of which there are none."""
        return []

    def setOnDemandAttachTimeout(self, attachTimeout: int) -> None:
        """Has no effect: there is nothing to wait for."""


_LOG_LEVELS = {
    "TRACE": logging.DEBUG,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "WARNING": logging.WARNING,
    "ERR": logging.ERROR,
    "ERROR": logging.ERROR,
    "CRITICAL": logging.CRITICAL,
    "OFF": logging.CRITICAL + 1,
}


class Logger(logging.LoggerAdapter[logging.Logger]):
    """One of Python's loggers, which takes PopART's names for levels too."""

    def setLevel(self, level: int | str) -> None:
        if isinstance(level, str) and level.upper() not in _LOG_LEVELS:
            raise Error(f'there is no log level "{level}"; choose from {", ".join(_LOG_LEVELS)}')
        super().setLevel(_LOG_LEVELS[level.upper()] if isinstance(level, str) else level)


def getLogger(name: str = "all") -> Logger:
    """Python's logger "benday", or one below it. benday itself logs nothing."""
    return Logger(logging.getLogger("benday" if name == "all" else f"benday.{name}"))
