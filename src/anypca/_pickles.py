"""What keeps pickles loading when classes move. A pickle holds import paths; a model file does not.

New pickles of estimators name only `blank`, so this module and that function must never move.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The modules that pickles of release 6543b70 name, and where their classes now are.
_MOVED = {
    "_data.size_factor": "_data.design",
    "_methods.exponential.streaming": "_methods.exponential.solvers.stream_state",
    "_methods.mixture.bayesian_mixture_pca": "_methods.latent.bayesian_mixture_pca",
    "_methods.open_problems.exponential_cca": "_methods.posterior.exponential_cca",
    "_methods.open_problems.exponential_ica": "_methods.posterior.exponential_ica",
    "_methods.open_problems.kernel_exponential_pca": "_methods.curved.kernel_exponential_pca",
    "_selection.yardstick": "_selection.held_out_gain",
    "_solvers.curved.features": "_methods.curved.solvers.objective",
    "_solvers.curved.fit": "_methods.curved.solvers.fit",
    "_solvers.loop": "_numerics.loop",
    "_solvers.online.adaptive": "_methods.online.solvers.adaptive",
    "_solvers.online.capping": "_methods.online.solvers.capping",
    "_solvers.online.exact": "_methods.online.solvers.exact",
    "_solvers.online.hedge": "_methods.online.solvers.hedge",
    "_solvers.online.mixture": "_methods.online.solvers.spectrum",
    "_solvers.online.sketch": "_methods.online.solvers.sketch",
    "_solvers.online.spectrum": "_methods.online.solvers.spectrum",
    "_solvers.row_newton": "_factors.row_newton",
    "_solvers.stream_factors": "_methods.exponential.solvers.stream_factors",
}
_RENAMED = {"_Learned": "Learned"}


def blank(kind: type | str) -> Any:
    """An estimator without attributes: one of ours by its public name, or a user's subclass."""
    return object.__new__(getattr(import_module("anypca"), kind) if isinstance(kind, str) else kind)


class _OldModules:
    """Python asks this finder last, so it stands in only for modules that are gone."""

    def find_spec(self, name: str, _path: Any, _target: Any = None) -> ModuleSpec | None:
        known = any(f"anypca.{old}.".startswith(f"{name}.") for old in _MOVED)
        return ModuleSpec(name, self, is_package=True) if known else None  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if new := _MOVED.get(module.__name__.removeprefix("anypca.")):
            own = vars(import_module(f"anypca.{new}"))
            held = own | {old: own[name] for old, name in _RENAMED.items() if name in own}
            vars(module).update({name: held[name] for name in held if not name.startswith("__")})


sys.meta_path.append(_OldModules())
