"""What the supervised methods share: reading the labels, and predicting them."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from sklearn.utils.metaestimators import available_if

from anypca._base.method import Method
from anypca._base.summary import Summary
from anypca._data.target import coded_target
from anypca._types import Array, Data


def _has_classes(model: Method) -> bool:
    return (
        getattr(model, "target", None) != "numbers" and getattr(model, "_classes", ()) is not None
    )


class Supervised(Method):
    """A method without a ``target`` parameter takes classes only."""

    _takes_as_y = "labels"
    _saved: ClassVar[tuple[str, ...]] = ("_classes", "_one_target")

    @property
    def classes_(self) -> Array | None:
        if self._classes is None:
            return None
        mixed = len(set(map(type, self._classes))) > 1
        return np.array(self._classes, dtype=object if mixed else None)

    def _target(self, y: Any, n_rows: int) -> Array:
        name = type(self).__name__
        if y is None:
            raise ValueError(
                f"{name} requires y to be passed, but the target y is None. ProbabilisticPCA and "
                "ExponentialPCA need no labels."
            )
        coded, self._classes = coded_target(y, getattr(self, "target", "classes"), n_rows)
        if not hasattr(self, "target") and any(
            isinstance(label, float) and label % 1 for label in self._classes or ()
        ):
            raise ValueError(
                f"Unknown label type: {name} takes classes, and y holds fractions. "
                "SupervisedExponentialPCA and SupervisedProbabilisticPCA take numbers."
            )
        self._one_target = np.asarray(y).ndim == 1
        return coded

    def _summary(self, X: Data, y: Any) -> Summary:
        summary = super()._summary(X, y)
        kind = "numbers" if self._classes is None else f"{len(self._classes)} classes"
        hint = " (--set target=... overrides this)" * hasattr(self, "target")
        summary.notes.append(f"The labels are fitted too, as {kind}{hint}.")
        return summary

    def _predictions(self, X: Data) -> tuple[str, Array]:
        return "prediction", self.predict(X)

    def _expected(self, X: Data, **arguments: Any) -> Array:
        """The expected value of each column that `_target` gave, by default under `fit_head`'s."""
        scores = np.asarray(self.transform(X, **arguments))
        links = scores @ self.target_components_ + self.target_intercept_
        return links if self._classes is None else softmax(links, axis=1)

    def predict(self, X: Data, **arguments: Any) -> Array:
        """The expected numbers, or the likeliest classes. The arguments are `transform`'s."""
        expected = self._expected(X, **arguments)
        if self.classes_ is not None:
            return self.classes_[expected.argmax(axis=1)]
        return expected[:, 0] if self._one_target else expected

    @available_if(_has_classes)
    def predict_proba(self, X: Data, **arguments: Any) -> Array:
        """Each row's probability of each of ``classes_``."""
        shares = np.maximum(self._expected(X, **arguments), 1e-12)
        return shares / shares.sum(axis=1, keepdims=True)
