from pathlib import Path

import descant
from descant.builder import Graph
from descant.ir.origin import Origin


def test_a_file_whose_path_starts_like_the_packages_is_the_users():
    file, x = f"{Path(descant.__file__).parent}_models/net.py", Graph().input("x", [2])
    doubled = eval(compile("x + x", file, "eval"), {"x": x})
    assert Origin.of(doubled.value.owner).file == file
