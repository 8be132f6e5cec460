"""import-linter checks the layers. These are the slow libraries that a command must not wait for."""

import sys

from launch import finish, start


def test_libraries_are_imported_only_when_they_are_used():
    program = """
import sys, slgan_mt.cli, slgan_mt.evaluation.scoring, slgan_mt.corpus.tasks, slgan_mt.training.run
assert "torch" not in sys.modules
import slgan_mt.evaluation.evaluator, slgan_mt.model.slgan
print(sorted({"deepspeed", "onnxruntime", "ray", "transformers"} & set(sys.modules)))
"""
    assert finish(start(sys.executable, "-c", program)).strip() == "[]"
