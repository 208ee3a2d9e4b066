"""Parsing HLO, the text in which XLA prints a compiled program."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

ARRAY = re.compile(r"\b(pred|[a-z]+\d+)\[([\d,]*)\]")
COMPUTATION = re.compile(r"(?P<entry>ENTRY )?%(?P<name>\S+) \(.*\{$")
INSTRUCTION = re.compile(
    r"\s+(?:ROOT )?%(?P<name>\S+) = (?P<result>\(.*?\)|\S+) (?P<opcode>[\w-]+)\((?P<operands>.*?)\)(?:, (?P<rest>.*))?$"
)
ENTRY = "ENTRY"


class Shape(NamedTuple):
    dtype: str
    """As HLO names it, such as bf16 or f32."""
    sides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.sides)

    @property
    def nbytes(self) -> int:
        bits = 8 if self.dtype == "pred" else int(re.sub(r"\D", "", self.dtype))
        return self.size * bits // 8


@dataclass(frozen=True)
class Instruction:
    name: str
    opcode: str
    results: tuple[Shape, ...]
    operands: tuple[str, ...]
    """The names of other instructions of the same computation."""
    attributes: str

    @property
    def nbytes(self) -> int:
        return sum(shape.nbytes for shape in self.results)

    def find(self, pattern: str) -> str:
        """What the pattern's group matches in the attributes, or "" if nothing does."""
        match = re.search(pattern, self.attributes)
        return match[1] if match else ""

    def computation(self, role: str) -> str:
        """The name of a computation that it calls, such as a loop's "body"."""
        return self.find(rf"\b{role}=%([^\s,]+)")

    @property
    def source(self) -> str:
        """The path of the JAX operation that it came from."""
        return self.find(r'op_name="(.*?)"') or self.name


Computation = dict[str, Instruction]
Program = dict[str, Computation]
"""The computations by name. The one that the program starts in is named ENTRY."""


def _shapes(text: str) -> tuple[Shape, ...]:
    return tuple(Shape(dtype, tuple(map(int, re.findall(r"\d+", sides)))) for dtype, sides in ARRAY.findall(text))


def parse(text: str) -> Program:
    program: Program = {}
    current: Computation = {}
    for line in text.splitlines():
        if header := COMPUTATION.match(line):
            current = program.setdefault(ENTRY if header["entry"] else header["name"], {})
        elif found := INSTRUCTION.match(line):
            name, operands = found["name"], tuple(re.findall(r"%([^\s,]+)", found["operands"]))
            current[name] = Instruction(name, found["opcode"], _shapes(found["result"]), operands, found["rest"] or "")
    return program
