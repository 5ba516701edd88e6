"""The shared regression and scale updates, against dense algebra and quadrature."""

import numpy as np
import pytest
from scipy import stats

from bayes_edu.blocks import regression
from bayes_edu.blocks.elimination import plan
from bayes_edu.blocks.scales import draw_sd, scale_prior
from bayes_edu.priors import Prior
from tests.statistical import assert_passes


@pytest.mark.parametrize("by", ["kind", "row"])
def test_sparse_factorization_matches_dense_algebra(by):
    rng = np.random.default_rng(0)
    count, sizes, sds = 80, (3, 11, 7), np.array([0.5, 0.8, 1.3])
    kind, included = rng.integers(3, size=count), rng.random(count) < 0.9
    factors = [rng.permutation(count) % size for size in sizes]
    x, columns = rng.normal(size=(2, count, 2))
    layout, prior_sds = plan(included, kind, x, factors), np.array([1.0, 2.0, 3.0])
    precision = rng.gamma(2, size=3 if by == "kind" else count)
    equations = getattr(regression, f"equations_by_{by}")(layout, precision, columns)

    indicators = [np.eye(size)[codes] for size, codes in zip(sizes, factors, strict=True)]
    z, y = np.hstack(indicators)[included], columns[included, 1]
    weight = (precision[kind] if by == "kind" else precision)[included]

    def dense(sds):
        covariance = (z * np.repeat(sds, sizes) ** 2) @ z.T + np.diag(1 / weight)
        return stats.multivariate_normal(cov=covariance).logpdf(y)

    def sparse(sds):
        return regression._evidence(layout, sds, equations.zz, equations.zx[:, -1:].copy())

    assert sparse(sds) - sparse(sds[::-1].copy()) == pytest.approx(dense(sds) - dense(sds[::-1]))
    design = np.column_stack([z, x[included], columns[included, 0]])
    prior = np.diag(np.append(np.repeat(sds, sizes), prior_sds) ** -2)
    covariance = np.linalg.inv((design.T * weight) @ design + prior)
    expected = (covariance @ (design.T * weight) @ y)[-1], np.sqrt(covariance[-1, -1])
    assert regression.factorize(layout, equations, sds, prior_sds) == pytest.approx(expected)


def test_nested_groups_cause_no_fill():
    teacher = np.arange(4000) // 10
    factors = [teacher // 10, teacher, teacher // 5]
    layout = plan(np.ones(4000, bool), teacher // 5 % 2, np.ones((4000, 1)), factors)
    assert layout.row.size == 3 * 400 + 2 * 80 + 40


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (Prior("HalfNormal", "", sigma=2e8), stats.halfnorm(scale=2e8)),
        (Prior("HalfNormal", "", sigma=0.2), stats.halfnorm(scale=0.2)),
        (Prior("LogNormal", "", mu=0.5, sigma=0.3), stats.lognorm(0.3, scale=np.exp(0.5))),
    ],
)
def test_an_sd_follows_its_conditional_under_any_prior(prior, density):
    rng, draws, record = np.random.default_rng(0), [1.0], scale_prior(prior, 1.0)
    for _ in range(4000):
        draws.append(draw_sd(draws[-1], record, 20.0, 20 * 0.7**2, rng))
    grid = np.linspace(0.1, 4, 4000)
    weights = density.pdf(grid) * grid**-20 * np.exp(-10 * 0.7**2 / grid**2)
    batches = np.reshape(draws[1:], (40, -1)).mean(axis=1)
    assert_passes([(batches.mean() - np.average(grid, weights=weights)) / stats.sem(batches)])
