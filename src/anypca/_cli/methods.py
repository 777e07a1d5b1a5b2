"""``anypca methods``."""

from anypca._cli.terminal import say


def methods() -> None:
    """List the methods: what each is for and what it accepts."""
    from anypca._base.registry import all_methods
    from anypca.families._lookup import built_in_families

    for name, method in all_methods().items():
        say(f"{name} (anypca.{method.__name__})")
        say(f"  For:     {method._purpose}")
        say(f"  Accepts: {method._accepts}")
        if places := method._places():
            say(f"  Also on: {', '.join(places)}")
        say(f"  --set:   {', '.join(method().get_params())}")
    say("")
    say(f"Families: auto, {', '.join(built_in_families())}")
