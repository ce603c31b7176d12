from pathlib import Path

import engine_python


def test_with_the_tvm_engine_in_process(tmp_path):
    engine_python.run_tests("tvm", tmp_path, Path(__file__).parent / "in_tvm")
