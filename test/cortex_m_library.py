"""Stands in for the C library and the compiler's helpers of an emulated Cortex-M."""

import math
import re

import numpy as np
from unicorn import arm_const as arm

WORDS = [arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2, arm.UC_ARM_REG_R3]
FLOATS = [arm.UC_ARM_REG_S0, arm.UC_ARM_REG_S1, arm.UC_ARM_REG_S2, arm.UC_ARM_REG_S3]
# The helpers' letters for types.
TYPES = {"d": "f8", "f": "f4", "i": "i4", "ui": "u4", "l": "i8", "ul": "u8"}
ON_DOUBLES = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "cmpeq": np.equal,
    "cmplt": np.less, "cmple": np.less_equal, "cmpgt": np.greater, "cmpge": np.greater_equal,
    "cmpun": lambda a, b: np.isnan(a) | np.isnan(b),
}  # fmt: skip
LIBM = {
    each.__name__: each
    for each in (
        np.sin,
        np.cos,
        np.exp,
        np.expm1,
        np.log,
        np.log1p,
        np.tanh,
        np.sqrt,
        np.floor,
        np.fmod,
    )
}
LIBM |= {"pow": np.power, "atan2": np.arctan2, "erf": np.vectorize(math.erf)}


def _read(cpu, registers, dtype):
    return np.uint32([*map(cpu.reg_read, registers)]).view(dtype)


def _write(cpu, registers, *values):
    words = np.frombuffer(b"".join(np.asarray(each).tobytes() for each in values), np.uint32)
    for register, word in zip(registers, words, strict=False):
        cpu.reg_write(register, int(word))


@np.errstate(all="ignore")
def serve(cpu, name):
    """Does what a call of `name` would. The helpers take floats in the integer registers."""
    a, b, c, _ = map(cpu.reg_read, WORDS)
    helper = name.removeprefix("__aeabi_")
    if name == "memcpy":
        cpu.mem_write(a, bytes(cpu.mem_read(b, c)))
    elif name == "memset":
        cpu.mem_write(a, bytes([b & 255]) * c)
    elif name == "memcmp":
        _write(cpu, WORDS, np.int32(cpu.mem_read(a, c) != cpu.mem_read(b, c)))
    elif match := re.fullmatch("(u?[dfil])2(u?[dfil])z?", helper):
        _write(cpu, WORDS, _read(cpu, WORDS, TYPES[match[1]])[:1].astype(TYPES[match[2]]))
    elif helper.endswith("ldivmod"):
        x, y = _read(cpu, WORDS, TYPES[helper.removesuffix("divmod")])
        _write(cpu, WORDS, (x - np.fmod(x, y)) // y, np.fmod(x, y))
    elif helper != name:
        result = ON_DOUBLES[helper.removeprefix("d")](*_read(cpu, WORDS, "f8"))
        _write(cpu, WORDS, np.int32(result) if "cmp" in helper else result)
    else:
        function, dtype = (LIBM[name], "f8") if name in LIBM else (LIBM[name[:-1]], "f4")
        operands = _read(cpu, FLOATS, dtype)[: getattr(function, "nin", 1)]
        _write(cpu, FLOATS, function(*operands).astype(dtype))
