import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_coseg.stages import mvsgc


def problem(seed, points=60, views=3, wrong=0.1):
    """Two noisy clusters, each view noisier than the last, with missing and wrong labels."""
    rng = np.random.default_rng(seed)
    truth = np.arange(points) % 2
    data = [
        rng.random((2, 6))[truth] + (0.1 + 0.15 * view) * rng.random((points, 6))
        for view in range(views)
    ]
    side = np.where(rng.random(points) < wrong, 2 - truth, 1 + truth) * (rng.random(points) < 0.6)
    side[:2] = 1, 2
    return data, side, truth


def literal(views, side, lam, gamma):
    """Algorithm 1 point by point, in float64, with Eq. 3, 10, 11 and 15 as they are printed."""

    def f(a, b):
        if not a.any() or not b.any():
            return np.linalg.norm(a)
        return np.linalg.norm(a) * (1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b))

    r, n = len(views), len(side)
    one_hot = np.eye(3)[side][:, 1:]
    scale = mvsgc.SCALE * float(r) ** (gamma - 1)
    floors = [mvsgc.FLOOR * np.linalg.norm(view, axis=1).sum() for view in views]
    w, labels = np.full(r, 1 / r), side - 1

    def mean(rows):
        return rows.mean(0) if len(rows) else np.zeros(rows.shape[1])

    def distance(p, k):
        features = sum(
            w[i] ** gamma * f(views[i][p], mean(views[i][labels == k])) for i in range(r)
        )
        labelled = mean(one_hot[(labels == k) & (side > 0)])
        return scale * features + lam * (side[p] > 0) * f(one_hot[p], labelled)

    for _ in range(4):
        for _ in range(50):
            before, labels = labels, np.array([distance(p, 1) < distance(p, 0) for p in range(n)])
            if np.array_equal(before, labels):
                break
        d = np.array(
            [sum(f(view[p], mean(view[labels == labels[p]])) for p in range(n)) for view in views]
        )
        w = (gamma * (d + floors)) ** (1 / (1 - gamma))
        w /= w.sum()
    objective = sum(distance(p, labels[p]) for p in range(n)) + scale * w**gamma @ floors
    return labels, w, objective + lam * mvsgc.FLOOR * (side > 0).sum()


@pytest.mark.parametrize(("lam", "gamma"), [(1000, 100), (20, 100), (0, 3), (5, 1.5), (60, 8)])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_the_literal_algorithm(seed, lam, gamma):
    views, side, _ = problem(seed, points=40)
    labels, weights, objective = literal(views, side, lam, gamma)
    single = [view.astype(np.float32) for view in views]
    fitted = mvsgc.fit(single, side, lam=lam, gamma=gamma)
    np.testing.assert_array_equal(fitted.assign(single, side), labels)
    np.testing.assert_allclose(fitted.weights, weights, rtol=1e-3)
    assert fitted.objective[-1] == pytest.approx(objective, rel=1e-3)


@given(
    seed=st.integers(0, 10**6),
    points=st.integers(1, 80),
    lam=st.sampled_from([0, 1, 30, 1000]),
    gamma=st.sampled_from([1.01, 2, 100, 1000]),
    clusters=st.integers(2, 6),
    random_start=st.booleans(),
)
def test_objective_never_rises(seed, points, lam, gamma, clusters, random_start):
    rng = np.random.default_rng(seed)
    signed = rng.normal(size=(points, 5))
    with_zero_rows = rng.random((points, 8)) * (rng.random((points, 1)) < 0.7)
    views = [signed, with_zero_rows, np.ones((points, 3))]
    side = rng.integers(0, 3, points) * (rng.random() < 0.9)
    fitted = mvsgc.fit(
        views, side, lam=lam, gamma=gamma, clusters=clusters, random_start=random_start
    )
    assert np.isfinite(fitted.objective).all()
    assert (np.diff(fitted.objective) <= 1e-9 * (1 + fitted.objective[0])).all()
    assert fitted.weights.sum() == pytest.approx(1)


def test_lambda_sweeps_from_features_to_side_information():
    views, side, truth = problem(1, wrong=0.2)
    assert (side[side > 0] != truth[side > 0] + 1).any()
    np.testing.assert_array_equal(mvsgc.fit(views, side, lam=0).predict(views, side), truth + 1)
    obedient = mvsgc.fit(views, side, lam=1000).predict(views, side)
    np.testing.assert_array_equal(obedient[side > 0], side[side > 0])


def test_gamma_sweeps_from_one_view_to_all():
    views, side, _ = problem(2, wrong=0)
    assert mvsgc.fit(views, side, gamma=1.01).weights.max() > 0.99
    np.testing.assert_allclose(mvsgc.fit(views, side, gamma=1000).weights, 1 / 3, atol=0.01)


def test_a_constant_view_takes_no_weight():
    views, side, truth = problem(3, wrong=0)
    views.append(np.ones((len(side), 4)))
    fitted = mvsgc.fit(views, side, gamma=2)
    assert fitted.weights[-1] == 0
    np.testing.assert_array_equal(fitted.predict(views, side), truth + 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("clusters", [2, 5])
def test_foreground_is_named_by_the_side_information(seed, clusters):
    views, side, truth = problem(4, points=200, wrong=0)
    fitted = mvsgc.fit(views, side, lam=0, clusters=clusters, seed=seed, random_start=True)
    assert np.mean(fitted.predict(views, side) == truth + 1) > 0.95
