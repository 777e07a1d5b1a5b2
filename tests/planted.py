"""The planted cases that the tests and benchmarks/recovery.py share."""

import numpy as np


def weak_direction(seed, n_rows=600):
    """Counts with three strong directions and a weak one, and a label that is its sign."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(n_rows, 4))
    axes = np.linalg.qr(np.column_stack([np.ones(30), random.normal(size=(30, 4))]))[0][:, 1:]
    counts = random.poisson(np.exp(2.5 + scores * [2.0, 1.8, 1.6, 0.9] @ axes.T))
    return counts, scores[:, 3] > 0


def bumps(seed, n_rows=400, n_columns=30):
    """Counts that each peak at one place along a gradient: the gradient and the means."""
    gradient = np.random.default_rng(seed).uniform(-2, 2, n_rows)
    distances = gradient[:, None] - np.linspace(-2, 2, n_columns)
    return gradient, np.exp(3 * np.exp(-(distances**2) / 0.5) - 0.5)


def two_views(seed, correlations=(0.8, 0.4), n_rows=1000, n_columns=12):
    random, correlations = np.random.default_rng(seed), np.array(correlations)
    first, noise = random.normal(size=(2, n_rows, len(correlations)))
    second = correlations * first + np.sqrt(1 - correlations**2) * noise
    return [
        random.poisson(np.exp(scores @ random.normal(0, 0.5, (len(correlations), n_columns))))
        for scores in (first, second)
    ]


def mixed_sources(seed, n_rows=600, n_columns=30, intercept=2):
    """Counts from three Laplace sources, and their far from orthogonal mixing."""
    random = np.random.default_rng(seed)
    mixing = (np.eye(3) + 0.5) @ random.normal(0, 0.15, (3, n_columns))
    sources = random.laplace(size=(n_rows, 3)) / np.sqrt(2)
    return random.poisson(np.exp(intercept + sources @ mixing)), mixing


def amari_error(found, mixing):
    """0 if the components are the mixing's rows in some order and scale, and at most 1."""
    sizes = np.abs(mixing @ np.linalg.pinv(found))
    surplus = sum((sizes.sum(axis) / sizes.max(axis) - 1).sum() for axis in (0, 1))
    return surplus / (2 * len(sizes) * (len(sizes) - 1))


def low_rank(family, rank, seed):
    """400 x 100, with intercepts 0 and standard normal scores."""
    random = np.random.default_rng([seed, rank])
    spread = 0.8 if family == "bernoulli" else 0.35
    link = random.normal(size=(400, rank)) @ random.normal(0, spread, (rank, 100))
    if family == "gaussian":
        return random.normal(link)
    return random.poisson(np.exp(link)) if family == "poisson" else random.logistic(link) > 0


def themed_counts(n_themes, n_rows, length=40, seed=0, concentration=0.05):
    """Word counts, and each row's true shares. Theme t owns the 20 columns from 20 t on.

    Half of every theme's words come from the last 100 columns, which all share.
    """
    random, words = np.random.default_rng(seed), np.zeros((n_themes, 20 * n_themes + 100))
    falling = 1 / np.arange(2, 22)
    words[:, :-100], words[:, -100:] = np.kron(np.eye(n_themes), falling / falling.sum()), 0.01
    shares = random.dirichlet(np.full(n_themes, concentration), n_rows)
    return random.multinomial(length, shares @ words / 2), shares


def spelt_out(counts, seed=0):
    """Documents with these counts, in sentences of eight words. Column 7 is the word w7."""
    random, documents = np.random.default_rng(seed), []
    for row in counts:
        words = random.permutation(np.arange(len(row)).repeat(row))
        parts = (f"w{word}{'.' * (place % 8 == 7)}" for place, word in enumerate(words))
        documents.append(" ".join(parts))
    return documents


def graded_answers(n_rows, seed=0, n_factors=3, correlation=0.4):
    """Codes 1 to 5 of six items a factor, with the true scores, slopes and thresholds."""
    random = np.random.default_rng(seed)
    correlations = correlation + (1 - correlation) * np.eye(n_factors)
    # With equal eigenvalues, the default's SVD would give each BLAS another draw.
    scores = random.multivariate_normal(
        np.zeros(n_factors), correlations, n_rows, method="cholesky"
    )
    slopes = np.kron(np.eye(n_factors), [2.0, 1.7, 1.5, -1.5, 1.2, 1.0])
    thresholds = np.array([-2.4, -0.7, 0.3, 2.0]) + random.uniform(-0.6, 0.6, (6 * n_factors, 1))
    answers = 1 + (random.logistic(scores @ slopes)[:, :, None] > thresholds).sum(axis=2)
    return answers, scores, slopes, thresholds
