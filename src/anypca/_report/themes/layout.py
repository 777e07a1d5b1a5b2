"""A place on a plane for each document, so that similar ones lie together."""

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from anypca._types import Array

_MOST_LANDMARKS = 1200  # t-SNE takes two seconds for these, and would take minutes for all
_FEWEST_FOR_TSNE = 20
_NEIGHBOURS = 6


def lay_out(shares: Array, directions: Array) -> Array:
    """Documents x 2, from 0 to 1. A sample is laid out by t-SNE, and the rest beside their like."""
    random = np.random.default_rng(0)
    points = np.hstack([np.sqrt(shares), normalize(directions)]).astype(np.float32)
    points += random.normal(0, 1e-3, points.shape).astype(np.float32)  # copies must not coincide
    landmarks = np.sort(random.permutation(len(points))[:_MOST_LANDMARKS])
    places = _plane(points[landmarks])
    if len(landmarks) < len(points):
        spacing = np.median(NearestNeighbors().fit(places).kneighbors(n_neighbors=3)[0][:, -1])
        near = places[NearestNeighbors().fit(points[landmarks]).kneighbors(points, _NEIGHBOURS)[1]]
        # Neighbours in another island would pull a document into the sea between.
        in_reach = np.linalg.norm(near - near[:, :1], axis=2) <= 8 * spacing
        weights = normalize(in_reach / np.arange(1, _NEIGHBOURS + 1), "l1")
        own, places = places, np.einsum("ij,ijk->ik", weights, near)
        places += random.normal(0, 0.7 * spacing, places.shape)
        places[landmarks] = own
    places -= (places.max(axis=0) + places.min(axis=0)) / 2
    return 0.5 + places / np.maximum(np.ptp(places, axis=0), 1e-12)


def _plane(points: Array) -> Array:
    if len(points) < _FEWEST_FOR_TSNE:
        left, singular, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        return np.pad(left * singular, ((0, 0), (0, 1)))[:, :2].astype(float)
    from sklearn.manifold import TSNE  # slow to import

    layout = TSNE(perplexity=min(30, len(points) / 4), max_iter=400, angle=0.8, random_state=0)
    return layout.fit_transform(points).astype(float)
