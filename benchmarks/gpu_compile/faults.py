"""What must not be in a compiled program."""

from collections.abc import Iterator, Sequence

from benchmarks.gpu_compile.hlo import Program
from benchmarks.gpu_compile.roofline import Kernel

HALF_PRECISION = ("bf16", "f16")
LONGEST_HALF_PRECISION_SUM = 64
"""bfloat16 has 8 bits of precision, so a sum of 256 equal terms stops growing."""


def float32_convolutions(kernels: Sequence[Kernel]) -> Iterator[str]:
    for kernel in kernels:
        if kernel.convolution and kernel.convolution.dtype not in HALF_PRECISION:
            yield f"{kernel.convolution.source} is a convolution in {kernel.convolution.dtype}, not in half precision."


def half_precision_sums(program: Program) -> Iterator[str]:
    for computation in program.values():
        for each in computation.values():
            if each.opcode != "reduce" or each.results[0].dtype not in HALF_PRECISION:
                continue
            adds = any(step.opcode == "add" for step in program[each.computation("to_apply")].values())
            terms = computation[each.operands[0]].results[0].size // each.results[0].size
            if adds and terms > LONGEST_HALF_PRECISION_SUM:
                yield f"{each.source} sums {terms} values in {each.results[0].dtype}."
