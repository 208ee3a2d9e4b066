"""The kernels of a compiled program, and the least time that a card would need for them."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.gpu_compile.cards import Card
from benchmarks.gpu_compile.hlo import ENTRY, Computation, Instruction, Program

LAUNCH_S = 2e-6
"""No kernel takes less."""
NO_KERNEL = {
    "parameter",
    "constant",
    "bitcast",
    "tuple",
    "get-tuple-element",
    "after-all",
    "partition-id",
    "opt-barrier",
}
COLLECTIVES = ("all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-")


class Convolution(NamedTuple):
    dtype: str
    flops: float
    source: str


class Kernel(NamedTuple):
    """A fused kernel or a library call."""

    instruction: Instruction
    runs: int
    """How often one call of the program runs it. A loop of unknown length counts once."""
    bytes_moved: float
    convolution: Convolution | None = None

    @property
    def is_collective(self) -> bool:
        return self.instruction.opcode.startswith(COLLECTIVES)

    def seconds(self, card: Card) -> float:
        """For all its runs, at the card's peak bandwidth or, for a convolution that it bounds, peak arithmetic."""
        computing = self.convolution.flops / card.half_precision_flops if self.convolution else 0
        return self.runs * max(self.bytes_moved / card.bytes_per_s, computing, LAUNCH_S)


def _bytes_read(fused: Computation, value: Instruction) -> float:
    """How much of a value a fusion reads: all of it, unless the fusion only takes slices or writes into it."""
    total = 0.0
    users = [user for user in fused.values() if value.name in user.operands]
    for user in users:
        is_the_source = user.operands[0] == value.name
        if user.opcode == "bitcast":
            total += _bytes_read(fused, user)
        elif is_the_source and user.opcode in ("slice", "dynamic-slice", "gather"):
            total += user.nbytes
        elif not (is_the_source and user.opcode == "dynamic-update-slice"):
            return value.nbytes
    return min(total, value.nbytes) if users else value.nbytes


def _fusion_bytes(fusion: Instruction, fused: Computation) -> float:
    updates = [fused[each.operands[1]] for each in fused.values() if each.opcode == "dynamic-update-slice"]
    written = sum(update.nbytes for update in updates) if updates else fusion.nbytes
    return written + sum(_bytes_read(fused, each) for each in fused.values() if each.opcode == "parameter")


def _fused_convolution(fused: Computation) -> Convolution | None:
    """From jax 0.12 on, a call of cuDNN is a fusion with a convolution inside."""
    for each in fused.values():
        if each.opcode == "convolution":
            kernel = fused[each.operands[1]].results[0]
            outputs = kernel.sides[each.find(r"dim_labels=\w+_(\w+)").index("o")]
            # The gradient of a strided convolution spreads its input out with zeros, which are not multiplied.
            spread = math.prod(map(int, re.findall(r"\d+", each.find(r"lhs_dilate=([\dx]+)"))))
            return Convolution(kernel.dtype, 2 * each.results[0].size * kernel.size / outputs / spread, each.source)
    return None


def _called_convolution(call: Instruction, operands: list[Instruction]) -> Convolution | None:
    if not (output_axes := call.find(r"dim_labels=\w+->(\w+)")):
        return None
    result, first, second = (each.results[0] for each in (call, *operands[:2]))
    target = call.find(r'custom_call_target="(.*?)"')
    if "BackwardFilter" in target:
        output, kernel = second, result
    elif "BackwardInput" in target:
        output, kernel = first, second
    else:
        output, kernel = result, second
    pixels = output.size / output.sides[output_axes.index("f")]
    return Convolution(first.dtype, 2 * pixels * kernel.size, call.source)


def kernels(program: Program, name: str = ENTRY, runs: int = 1) -> Iterator[Kernel]:
    """Those of one computation, and of its loops and calls."""
    computation = program[name]
    for each in computation.values():
        if each.opcode in NO_KERNEL or each.opcode.endswith("-done"):
            continue
        operands = [computation[operand] for operand in each.operands]
        read = sum(operand.nbytes for operand in operands)
        if each.opcode == "while":
            trips = int(each.find(r'known_trip_count":\{"n":"(\d+)') or 1)
            for role in ("condition", "body"):
                yield from kernels(program, each.computation(role), runs * trips)
        elif each.opcode == "call":
            yield from kernels(program, each.computation("to_apply"), runs)
        elif each.opcode == "fusion":
            fused = program[each.computation("calls")]
            yield Kernel(each, runs, _fusion_bytes(each, fused), _fused_convolution(fused))
        elif each.opcode == "custom-call":
            # A library call's further results are its workspace.
            yield Kernel(each, runs, each.results[0].nbytes + read, _called_convolution(each, operands))
        else:
            yield Kernel(each, runs, each.nbytes + read)
