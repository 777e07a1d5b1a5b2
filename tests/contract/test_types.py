"""What a type checker makes of a user's program."""

import subprocess
import sys
from pathlib import Path

import anypca
from anypca._base.method import Method


def test_mypy_rejects_a_misspelt_parameter_of_every_method(tmp_path):
    kinds = [getattr(anypca, name) for name in anypca.__all__]
    names = [kind.__name__ for kind in kinds if isinstance(kind, type) and issubclass(kind, Method)]
    right = "import anypca; anypca.ExponentialPCA(2, alpha=3).set_params().fit([[1]]).intercept_"
    program = tmp_path / "program.py"
    program.write_text("\n".join([right, *(f"anypca.{name}(2, alhpa=3)" for name in names)]))
    command = [sys.executable, "-m", "mypy", program]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    errors = [line for line in run.stdout.splitlines() if ": error: " in line]
    assert len(errors) == len(names) > 20
    assert all('Unexpected keyword argument "alhpa"' in error for error in errors)
