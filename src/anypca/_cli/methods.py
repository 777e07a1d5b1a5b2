"""``anypca methods``."""

from anypca._base.registry import METHODS
from anypca._cli.terminal import say
from anypca.families._lookup import built_in_families


def methods() -> None:
    """List the methods: what each is for and what it accepts."""
    for name, method in METHODS.items():
        say(f"{name} (anypca.{method.__name__})")
        say(f"  For:     {method._purpose}")
        say(f"  Accepts: {method._accepts}")
        if places := method._places():
            say(f"  Also on: {', '.join(places)}")
        say(f"  --set:   {', '.join(method().get_params())}")
    say("")
    say(f"Families: auto, {', '.join(built_in_families())}")
