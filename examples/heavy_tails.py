"""Heavy tails and outliers mislead PCA, and not ranks: python examples/heavy_tails.py [plot.png]"""

import sys

import numpy as np
from matplotlib.figure import Figure

from anypca import PCA, CopulaPCA, EllipticalPCA, TransellipticalPCA

METHODS = [PCA, CopulaPCA, TransellipticalPCA, EllipticalPCA]
PLANTED = np.repeat([1.0, 0.0], [5, 25]) / np.sqrt(5)


def draw(seed: int, n_rows: int = 1000) -> np.ndarray:
    """Student's t with 2 degrees of freedom, in which 2% of the rows are replaced by far noise."""
    random = np.random.default_rng(seed)
    rows = 2 * random.normal(size=(n_rows, 1)) * PLANTED + random.normal(size=(n_rows, 30))
    rows /= np.sqrt(random.chisquare(2, (n_rows, 1)) / 2)
    rows[: n_rows // 50] = 30 * random.normal(size=(n_rows // 50, 30))
    return rows


def main(path: str = "heavy_tails.png") -> None:
    figure = Figure((11, 3), layout="constrained")
    for axes, method in zip(figure.subplots(1, 4, sharey=True), METHODS, strict=True):
        found = np.array([method(1).fit(draw(seed)).components_[0] for seed in range(10)])
        angles = np.degrees(np.arccos(np.abs(found @ PLANTED)))
        print(f"{method.__name__:20} {angles.min():2.0f} to {angles.max():2.0f} degrees off")
        axes.bar(np.arange(30), PLANTED, color="0.8", label="planted")
        axes.plot(found[0], ".", label="found")
        axes.set(title=f"{method.__name__}: {angles[0]:.0f}° off", xlabel="Column")
    figure.axes[0].set(ylabel="Loading")
    figure.axes[-1].legend(frameon=False)
    figure.savefig(path, dpi=90)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
