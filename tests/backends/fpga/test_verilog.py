"""The Verilog itself, under Verilator and Icarus, against the fast simulator."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.learning import forward
from support.random_instructions import small_machine
from support.verilog import host_on_verilog, needs, random_design, write_verilog

from descant import DescantError
from descant.backends.fpga.host import Host
from descant.backends.fpga.verilated import verilated
from descant.backends.fpga.verilog import TOP

DESIGN, SAMPLES = random_design(0, small_machine(2, 1), 5, 3)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def with_cache(cache, monkeypatch):
    monkeypatch.setenv("DESCANT_CACHE", str(cache))


def under(tool):
    """In one group, so that the tests share a worker, and so its builds."""
    group = pytest.mark.xdist_group(tool)
    return lambda test: pytest.mark.slow(group(needs(tool)(test)))


def run(folder, design=DESIGN):
    with verilated(design, folder) as device:
        Host(design, device).device.stream(SAMPLES, 1)


def test_missing_verilog(tmp_path):
    with pytest.raises(DescantError, match="no Verilog in rtl/"):
        run(tmp_path)


@pytest.fixture
def stub(tmp_path):
    (tmp_path / "rtl").mkdir()
    (tmp_path / "rtl/mine.v").write_text("module\n")
    return tmp_path


def test_missing_verilator(stub, monkeypatch):
    monkeypatch.setenv("PATH", str(stub))
    with pytest.raises(DescantError, match=r"needs verilator; .*apt install .*conda-forge"):
        run(stub)


@under("verilator")
@pytest.mark.parametrize(("present", "missing"), [((), "make"), (("make",), r"a C\+\+ compiler")])
def test_missing_build_tools(present, missing, tmp_path, monkeypatch):
    write_verilog(DESIGN.machine, tmp_path)
    for tool in ("verilator", "verilator_bin", "perl", "python3", "uname", *present):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DESCANT_CACHE", "")
    with pytest.raises(DescantError, match=f"needs {missing}.*apt install"):
        run(tmp_path)


@under("verilator")
def test_broken_verilog(stub):
    with pytest.raises(DescantError, match=r"cannot build the Verilog: .*rtl/mine\.v:\d"):
        run(stub)


@under("verilator")
def test_verilog_of_another_machine(tmp_path):
    write_verilog(DESIGN.machine, tmp_path)
    with pytest.raises(DescantError, match="needs a 32-bit input s_axis_tdata"):
        run(tmp_path, replace(DESIGN, machine=small_machine(2, 2)))


@under("verilator")
def test_verilog_that_hangs_or_stops(tmp_path):
    """It answers no read, and gives up at a write of 12345."""
    (tmp_path / "rtl").mkdir()
    (tmp_path / "rtl/top.v").write_text(f"""
        module {TOP}(
          input clk, rst, s_axis_tvalid, s_axis_tlast, m_axis_tready,
          input s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready,
          input [15:0] s_axis_tdata, input [23:0] s_axil_awaddr, s_axil_araddr,
          input [31:0] s_axil_wdata, output [31:0] s_axil_rdata, output [15:0] m_axis_tdata,
          output s_axis_tready, m_axis_tvalid, m_axis_tlast,
          output s_axil_awready, s_axil_wready, s_axil_bvalid, s_axil_arready, s_axil_rvalid);
          assign {{s_axil_awready, s_axil_wready, s_axil_bvalid}} = 7;
          initial $display("this is no reply");
          always @(posedge clk) if (s_axil_wdata == 12345) $finish;
        endmodule""")
    with pytest.raises(DescantError, match="the Verilog hangs"):
        run(tmp_path)
    with pytest.raises(DescantError, match=r"the Verilog stopped: .*\$finish"):
        run(tmp_path, replace(DESIGN, images=dict.fromkeys(DESIGN.images, np.array([12345]))))


@under("verilator")
@pytest.mark.parametrize(("lanes", "input_words"), [(2, 1), (8, 2), (16, 16)])
def test_random_instructions(lanes, input_words):
    for seed in range(40):
        # The shortest programs wait for their samples, and the others keep them waiting.
        length = (1, 3, 16, 16)[seed % 4]
        design, samples = random_design(seed, small_machine(lanes, input_words), length, 3)
        simulator = Host(design).device
        with host_on_verilog(design) as host:
            for part, epochs in ((samples[:1], 1), (samples, 2)):
                outputs = host.device.stream(part, epochs)
                assert outputs.tolist() == simulator.stream(part, epochs).tolist(), seed
                assert host.device.cycles == simulator.cycles, seed
            for memory, image in design.images.items():
                everywhere = memory, np.arange(len(image))
                assert (host.device.read(*everywhere) == simulator.read(*everywhere)).all(), seed


def simulate_both_ways(cli, folder, *options):
    """The results, which must be the same with --rtl."""
    for name, *way in (["fast"], ["rtl", "--rtl"]):
        files = "-o", f"{name}.npz", "--report", f"{name}.json"
        done = cli("simulate", folder, *options, *way, *files)
        assert done.exit_code == 0, done.output
    assert json.loads(Path("rtl.json").read_text()) == json.loads(Path("fast.json").read_text())
    with np.load("fast.npz") as fast, np.load("rtl.npz") as rtl:
        np.testing.assert_equal(dict(rtl), dict(fast))
        return dict(rtl)


@under("verilator")
def test_training_and_then_another_model(cli, cache):
    rng = np.random.default_rng(0)
    x, w, v = (rng.normal(0, 0.5, shape) for shape in ((40, 12), (12, 9), (9, 3)))
    np.savez("train.npz", x=np.float32(x), target=x[:, :3].argmax(1))
    np.savez("infer.npz", x=np.float32(x))
    body = "z = MatMul(x, w)  h = Relu(z)  y = MatMul(h, v)"
    onnx.save(forward(12, 3, body, w=w, v=v), "mlp.onnx")
    onnx.save(forward(12, 9, "z = MatMul(x, w)  y = Sigmoid(z)", w=w), "other.onnx")
    odd, fpga = "it's an $(odd) name; #1", "--backend fpga --lanes 4".split()
    data = "--inputs train.npz --epochs 2".split()

    made = cli("compile", "mlp.onnx", *fpga, *data, "--train", "softmax_cross_entropy", "-o", odd)
    assert made.exit_code == 0, made.output
    assert np.abs(simulate_both_ways(cli, odd, *data)["w"] - w).max() > 0.01

    made = cli("compile", "other.onnx", *fpga, "--inputs", "infer.npz", "-o", "other")
    assert made.exit_code == 0, made.output
    shutil.rmtree("other/rtl")
    shutil.copytree(Path(odd, "rtl"), "other/rtl")
    entries = {*cache.iterdir()}
    y = simulate_both_ways(cli, "other", "--inputs", "infer.npz")["y"]
    np.testing.assert_allclose(y.reshape(40, 9), 1 / (1 + np.exp(-x @ w)), atol=0.02)
    assert {*cache.iterdir()} == entries


@under("verilator")
@pytest.mark.parametrize(("lanes", "input_words"), [(2, 1), (16, 16)])
def test_lint(lanes, input_words, tmp_path):
    sources = write_verilog(small_machine(lanes, input_words), tmp_path)
    command = ["verilator", "--lint-only", "--top-module", TOP, *sources]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@under("iverilog")
def test_stalls_and_reset_under_icarus(tmp_path):
    from cocotb_tools.check_results import get_results
    from cocotb_tools.runner import get_runner
    from support.cocotb_bench import MACHINE

    runner, where = get_runner("icarus"), {"hdl_toplevel": TOP, "build_dir": tmp_path / "build"}
    runner.build(sources=write_verilog(MACHINE, tmp_path), timescale=("1ns", "1ns"), **where)
    assert get_results(runner.test("support.cocotb_bench", **where)) == (2, 0)
