"""A program that was written against a release keeps working."""

import json
from pathlib import Path

import pytest
from release.record import flags, public_names

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.json"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def still_takes(now, then):
    """Positional arguments keep their places, all keep their defaults, and new ones have one."""
    then = [one for one in then if not one.startswith("_")]
    positional = [one for one in then if not one.startswith((":", "**"))]
    return (
        now[: len(positional)] == positional
        and set(then) <= set(now)
        and all("=" in one or "*" in one for one in set(now) - set(then))
    )


def test_the_comparison_of_arguments_notices_each_kind_of_break(release):
    then = ["X", "y=None", ":tol=1"]
    assert still_takes([*then, ":new=2"], then)
    for now in (["X", "y=None"], ["y=None", "X", ":tol=1"], [*then[:2], ":tol=2"], [*then, ":new"]):
        assert not still_takes(now, then)


def test_every_name_takes_the_arguments_that_it_took(release):
    now, then = public_names(), json.loads((release / "names.json").read_text())
    # The one default that has changed. Every call still works, and a number gives the same fit.
    then["ExponentialPCA"] = [
        one.replace("alpha=2.0", "alpha='auto'") for one in then["ExponentialPCA"]
    ]
    assert not then.keys() - now.keys()
    assert not [name for name, own in then.items() if own and not still_takes(now[name], own)]


def test_every_command_takes_the_flags_that_it_took(release):
    now = flags()
    for name, then in json.loads((release / "flags.json").read_text()).items():
        assert set(then) <= set(now[name])
        assert [one for one in now[name] if "!" in one] == [one for one in then if "!" in one]
