import subprocess
import sys

PREDICT = """
import sys
from mmkg.cli.app import app

app(["predict", sys.argv[1], "--head", "item0", "--relation", "colour"], standalone_mode=False)
slow = "torch._dynamo torch_geometric.datasets transformers optuna clevercsv sympy".split()
assert not {*slow} & {*sys.modules}, {*slow} & {*sys.modules}

import torch, torch_geometric
assert torch_geometric.datasets.KarateClub()[0].num_nodes == 34
assert not torch_geometric.is_torch_instance(torch.nn.ReLU(), torch.nn.Linear)
"""
PLACEHOLDER = """
import sys
from mmkg.runtime.imports import _Placeholder

sys.modules["xml"], sys.modules["wave"] = _Placeholder("xml"), _Placeholder("wave")
import xml.dom
from wave import Error
assert xml.dom.Node and sys.modules["wave"].Error is Error
"""
START_METHOD = """
import multiprocessing, sys
import mmkg
from mmkg.runtime.console import note, progress

mmkg.load_dataset(sys.argv[1])
with progress("Counting", 1):
    note("One.")
multiprocessing.set_start_method("spawn")
"""


def run(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_predict_leaves_the_slow_imports_for_their_first_use(shop):
    run(PREDICT, shop.path)


def test_a_placeholder_gives_way_to_an_import_from_it():
    run(PLACEHOLDER)


def test_progress_leaves_the_start_method_to_the_program(grouped_file):
    run(START_METHOD, grouped_file)
