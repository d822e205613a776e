"""How fast ONNX becomes TABLA JSON, beside `json.dumps` and beside importing the libraries."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import best_times, corpus, report

import descant


def convert(source: Path, output: Path) -> None:
    output.unlink(missing_ok=True)
    descant.save(descant.load(source), output)


def main(scratch: Path) -> None:
    models, output = corpus() / "onnx/verigood-tabla", scratch / "graph.json"
    command = [Path(sys.executable).with_name("descant"), "compile", "-o", output]

    def run(*words: object) -> str:
        return subprocess.run([*map(str, words)], check=True, capture_output=True, text=True).stdout

    ours, imports = best_times(
        9,
        lambda: run(*command, models / "linear54.onnx"),
        lambda: run(sys.executable, "-c", "import onnx, xdsl.dialects.builtin"),
    )
    report("linear54, command / imports", ours / imports, 2, f"{ours:.2f} s / {imports:.2f} s")

    large = models / "recommender480189_17770_10.onnx"
    large_nodes = int(run(*command, large).split()[1].replace(",", ""))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    report("recommender, peak GB of the command", peak, 2, f"{large_nodes:,} nodes")

    small = models / "linear16384.onnx"
    convert(small, output)
    nodes = json.loads(output.read_text())
    ours, dumps = best_times(15, lambda: convert(small, output), lambda: json.dumps(nodes))
    detail = f"{ours * 1e3:.0f} ms / {dumps * 1e3:.0f} ms for {len(nodes):,} nodes"
    report("linear16384, load and save / json.dumps", ours / dumps, 1.5, detail)

    outputs = (scratch / f"large{round}.json" for round in range(3))
    output.unlink()
    times: list[float] = []
    for path in outputs:
        times += best_times(1, lambda path=path: convert(large, path))
        path.unlink()
    each_large, each_small = min(times) / large_nodes, ours / len(nodes)
    detail = f"{each_large * 1e9:.0f} ns / {each_small * 1e9:.0f} ns, {min(times):.1f} s in all"
    report("time per node, recommender / linear16384", each_large / each_small, 1.5, detail)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
