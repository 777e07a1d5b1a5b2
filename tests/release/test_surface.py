"""The names and flags that a release's manual shows stay. Their default values may change."""

import json
from pathlib import Path

import pytest
from release.record import arguments_of, flags, public_members

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def still_takes(now, then):
    """Whether each call that suited the arguments ``then`` suits those ``now``."""

    def positional(arguments):
        return [name.rstrip("=") for name in arguments if not name.startswith((":", "**"))]

    def needed(arguments):
        return {name.strip(":") for name in arguments if not name.endswith(("=", "*"))}

    return (
        positional(now)[: len(positional(then))] == positional(then)
        and {name.strip(":=") for name in then} <= {name.strip(":=") for name in now}
        and needed(now) <= needed(then)
    )


@pytest.mark.parametrize(
    ("function", "is_kept"),
    [
        (lambda X, y=None, *, tol=2, new=2: None, True),
        (lambda X=None, y=None, tol=1: None, True),
        (lambda X, y=None: None, False),
        (lambda y, X=None, *, tol=1: None, False),
        (lambda X, *, y=None, tol=1: None, False),
        (lambda X, y=None, *, tol: None, False),
        (lambda X, y=None, *, tol=1, new: None, False),
    ],
)
def test_the_comparison_of_arguments_notices_each_kind_of_break(function, is_kept):
    then = arguments_of(lambda X, y=None, *, tol=1: None)
    assert still_takes(arguments_of(function), then) == is_kept


@each_release
def test_every_name_takes_the_arguments_that_it_took(release):
    now, then = public_members(), json.loads((release / "names.json").read_text())
    assert not then.keys() - now.keys()
    called = {name: arguments for name, arguments in then.items() if arguments is not None}
    assert not [name for name in called if not still_takes(arguments_of(now[name]), called[name])]


@each_release
def test_every_command_takes_the_flags_that_it_took(release):
    now = flags()
    for name, then in json.loads((release / "flags.json").read_text()).items():
        assert {flag.rstrip("!") for flag in then} <= {flag.rstrip("!") for flag in now[name]}
        assert {flag for flag in now[name] if "!" in flag} <= set(then)
