"""Reading a compiled program, and, in a slow test, compiling every case on the oldest and the newest jax."""

import json
import os
import shutil
import subprocess

import pytest

from benchmarks.gpu_compile import faults, hlo, roofline
from benchmarks.gpu_compile.__main__ import growth
from benchmarks.gpu_compile.cards import CARDS
from benchmarks.gpu_compile.cases import CASES
from benchmarks.runner import in_own_process
from tests.helpers import ROOT

PROGRAM = """HloModule example

%add (a: bf16[], b: bf16[]) -> bf16[] {
  %a = bf16[] parameter(0)
  %b = bf16[] parameter(1)
  ROOT %sum = bf16[] add(%a, %b)
}

%sum_of_a_slice (x: bf16[1000,8]) -> bf16[8] {
  %x = bf16[1000,8]{1,0} parameter(0)
  %zero = bf16[] constant(0)
  %some = bf16[100,8]{1,0} slice(%x), slice={[0:100], [0:8]}
  ROOT %total = bf16[8]{0} reduce(%some, %zero), dimensions={0}, to_apply=%add, metadata={op_name="bias/reduce_sum"}
}

%body (x: bf16[1000,8]) -> bf16[8] {
  %x = bf16[1000,8]{1,0} parameter(0)
  ROOT %summed = bf16[8]{0} fusion(%x), kind=kInput, calls=%sum_of_a_slice
}

%condition (x: bf16[1000,8]) -> pred[] {
  ROOT %true = pred[] constant(true)
}

ENTRY %main (rows: bf16[1000,8], x: f32[64,28,28,512], kernel: f32[512,3,3,512]) -> f32[64,28,28,512] {
  %rows = bf16[1000,8]{1,0} parameter(0)
  %x = f32[64,28,28,512]{3,2,1,0} parameter(1)
  %kernel = f32[512,3,3,512]{3,2,1,0} parameter(2)
  %loop = bf16[8]{0} while(%rows), condition=%condition, body=%body, backend_config={"known_trip_count":{"n":"5"}}
  %shared = bf16[8]{0} all-reduce-start(%loop), to_apply=%add
  %arrived = bf16[8]{0} all-reduce-done(%shared)
  ROOT %conv = (f32[64,28,28,512]{3,2,1,0}, u8[4096]{0}) custom-call(%x, %kernel), dim_labels=b01f_o01i->b01f, \
custom_call_target="__cudnn$convForward", metadata={op_name="layer/conv"}
}
"""


def test_each_kernel_is_bound_by_its_bytes_its_arithmetic_or_its_launch():
    summed, shared, convolved = roofline.kernels(hlo.parse(PROGRAM))
    assert (summed.runs, summed.bytes_moved) == (5, 2 * (100 * 8 + 8))
    assert summed.seconds(CARDS["h100"]) == pytest.approx(5 * 2e-6)
    assert [kernel.is_collective for kernel in (summed, shared, convolved)] == [False, True, False]
    pixels, weights = 64 * 28 * 28, 512 * 9 * 512
    assert convolved.bytes_moved == 4 * (2 * pixels * 512 + weights)
    assert convolved.seconds(CARDS["h100"]) == pytest.approx(2 * pixels * weights / 989e12)


def test_float32_convolutions_and_half_precision_sums_are_faults():
    def found(text):
        program = hlo.parse(text)
        return [*faults.float32_convolutions(list(roofline.kernels(program))), *faults.half_precision_sums(program)]

    assert found(PROGRAM) == [
        "layer/conv is a convolution in f32, not in half precision.",
        "bias/reduce_sum sums 100 values in bf16.",
    ]
    assert found(PROGRAM.replace("f32", "f16").replace("bf16", "f32")) == []


def test_growth_in_bytes_moved_is_a_fault():
    assert growth(900, recorded=1000) == growth(1010, recorded=1000) == growth(5000, recorded=None) == []
    assert "1,030 bytes, where 1,000 are recorded" in growth(1030, recorded=1000)[0]


def test_a_process_that_aborts_gives_an_error(tmp_path):
    aborting = tmp_path / "python"
    aborting.write_text("#!/bin/sh\nkill -ABRT $$\n")
    aborting.chmod(0o755)
    result = in_own_process("gpu_compile.programs", {}, tmp_path / "result.json", python=str(aborting))
    assert result == {"error": "The process was ended by SIGABRT."}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv, to install each version of jax")
@pytest.mark.parametrize(("python", "jax"), [("3.11", "==0.10.2"), ("3.12", ">=0.12.2")], ids=["oldest", "newest"])
def test_every_case_compiles_for_an_h100_and_a_t4(tmp_path, python, jax):
    interpreter = tmp_path / "bin/python"
    subprocess.run(["uv", "venv", "--python", python, tmp_path], check=True)
    subprocess.run(["uv", "pip", "install", "--python", interpreter, f"jax[cuda13]{jax}", "-e", ROOT], check=True)
    environment = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    for gpu, precision in (("h100", "bfloat16"), ("t4", "float16")):
        command = [interpreter, "-m", "benchmarks.gpu_compile", "--json", "--gpu", gpu, "--out", tmp_path / gpu]
        printed = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE).stdout
        rows = [json.loads(line) for line in printed.splitlines()]
        assert {row["case"]: row["faults"] for row in rows} == {case: [] for case in CASES}
        assert {row["precision"] for row in rows} == {precision}
        assert sorted(file.stem for file in (tmp_path / gpu).glob("*.hlo")) == sorted(CASES)
