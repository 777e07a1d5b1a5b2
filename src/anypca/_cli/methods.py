"""``anypca methods``."""

from anypca._cli.terminal import say


def methods() -> None:
    """List the methods: what each is for and what it accepts."""
    from anypca._base.registry import all_methods
    from anypca._interface.model import Model
    from anypca.families._lookup import built_in_families

    for name, method in all_methods().items():
        model = Model(method())
        say(f"{name} (anypca.{method.__name__})")
        say(f"  For:     {model.purpose}")
        say(f"  Accepts: {model.accepts}")
        if model.places:
            say(f"  Also on: {', '.join(model.places)}")
        say(f"  --set:   {', '.join(model.estimator.get_params())}")
    say("", f"Families: auto, {', '.join(built_in_families())}")
