"""The fake-data checks catch what they should, wherever they run."""

import _thread
import signal
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_edu as be
from bayes_edu.checks.calibration import uniformity
from bayes_edu.checks.criterion import outliers
from bayes_edu.checks.cross_validation import assign_folds
from bayes_edu.checks.runner import run_replicates
from bayes_edu.inference.chains import Chains

SCORES = be.datasets.school_scores(20, 6, 0.7)
QUICK = {"draws": 100, "chains": 2, "max_sweeps": 2, "random_seed": 1, "progressbar": False}


class WrongNoisePrior(be.InteractionFactorAnalysis):
    def _sampler(self):
        sampler = super()._sampler()
        narrow = sampler.priors._replace(noise_sd=sampler.priors.noise_sd / 10)
        return replace(sampler, priors=narrow)


class IgnoresTheData(be.InteractionFactorAnalysis):
    """Its sampler sees other scores from the prior, so over replicates it returns the prior."""

    def _run(self, settings):
        other = self.simulate(random_seed=settings.seed).model
        return be.InteractionFactorAnalysis._run(other, settings)


@pytest.fixture(scope="module")
def model():
    return be.InteractionFactorAnalysis(SCORES, rank=0, family="normal")


@pytest.mark.parametrize("replicates", [30, pytest.param(200, marks=pytest.mark.slow)])
def test_calibration_passes_the_sampler_and_fails_broken_ones(model, replicates):
    assert model.calibrate(replicates, **QUICK).passed
    for broken, sign in ((WrongNoisePrior, "noise_sd"), (IgnoresTheData, "log_likelihood[score]")):
        result = broken(SCORES, rank=0, family="normal").calibrate(replicates, **QUICK)
        print(broken.__name__, result.table.loc[sign].to_dict())
        assert not result.passed
        assert not result.table["calibrated"][sign]
        assert result.verdict.startswith("Not calibrated")


def test_the_criterion_keeps_its_false_alarm_rate():
    rng = np.random.default_rng(0)
    z = uniformity(pd.DataFrame(rng.random((200, 20_000)))).to_numpy().reshape(-1, 20)
    alarms = sum(len(outliers(pd.Series(family))) > 0 for family in z)
    assert alarms <= 2 + 3.3 * 2**0.5  # 2,000 families at 0.1%
    assert z.std() == pytest.approx(1, abs=3.3 / np.sqrt(2 * z.size))


def test_simulation_from_given_values(model):
    simulation = model.simulate({"noise_sd": 1e-6, "student_scale": 0, "intercept": 500}, 1)
    assert simulation.truth["noise_sd"] == 1e-6
    by_teacher = simulation.data.groupby("teacher")["score"]
    assert by_teacher.std().max() < 1e-5
    effects = simulation.truth["teacher_scale"] * simulation.truth["teacher_raw"].sel(term=0)
    np.testing.assert_allclose(by_teacher.mean(), 500 + effects, atol=1e-5)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({"noise": 1}, "Did you mean 'noise_sd'"),
        ({"noise_sd": -1}, "noise_sd"),
        ({"rank": 99}, "rules out the value given for 'rank'"),
        ({"rank": 0.5}, "whole"),
        ({"student_raw": [1, 2]}, "shape"),
    ],
)
def test_impossible_truths_are_refused(truth, message):
    with pytest.raises(be.DataError, match=message):
        be.InteractionFactorAnalysis(SCORES).simulate(truth)


def test_recovery_tells_a_detectable_effect_from_a_faint_one():
    scores = SCORES.assign(grade=np.random.default_rng(0).normal(size=len(SCORES)))
    model = be.InteractionFactorAnalysis(scores, covariates=["grade"], rank=0, family="normal")
    strong, faint = (
        model.check_recovery({"standardized_coefficients": size, "noise_sd": 1}, 8, **QUICK)
        for size in (1, 0.01)
    )
    assert strong.table["detected"]["coefficients"] == 1
    assert faint.table["detected"]["coefficients"] < 0.5
    assert "'coefficients'" in faint.verdict


def test_a_tight_wrong_prior_is_flagged():
    priors = {"intercept": {"mu": 5, "sigma": 0.1}}
    model = be.InteractionFactorAnalysis(SCORES, rank=0, family="normal", priors=priors)
    result = model.fit(random_seed=1, progressbar=False).prior_sensitivity()
    assert not result.passed
    assert result.table["prior"]["grand_mean"] > 0.05


def test_failed_and_unconverged_replicates_are_counted(model):
    def task(replicate):
        if replicate.index == 1:
            raise FloatingPointError("overflow")
        return replicate.fit(model).diagnostics.draws

    done = run_replicates(task, 3, QUICK, "")
    assert done.results == {0: 200, 2: 200}
    assert done.counts == {"failed": 1, "unconverged": 2}
    assert "1 of 3 refits failed" in done.caveat
    assert "2 of 3 refits did not converge" in done.caveat


def test_worker_processes_give_the_local_result(model, monkeypatch):
    local = model.calibrate(10, cores=1, **QUICK).details["ranks"]
    monkeypatch.setattr("bayes_edu.checks.runner._WORKERS_PAY_SECONDS", 0)
    pd.testing.assert_frame_equal(model.calibrate(10, cores=2, **QUICK).details["ranks"], local)


@pytest.mark.parametrize(("workers", "threads"), [(2, 2), (1, 1)])
def test_a_dask_cluster_gives_the_local_result(model, workers, threads):
    from distributed import Client, LocalCluster

    local = model.calibrate(10, **QUICK).details["ranks"]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": threads}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            remote = model.calibrate(10, **QUICK).details["ranks"]
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) >= 10
    pd.testing.assert_frame_equal(remote, local)


@pytest.mark.parametrize("check", ["cross_validate", "check_recovery", "calibrate"])
def test_ctrl_c_during_a_refit_ends_the_check(model, check, monkeypatch):
    advance, pressed = Chains.advance, []

    def press_ctrl_c_once(chains, first, count, sweeps, tuning):
        if not tuning and first >= 20 and not pressed:
            pressed.append(_thread.interrupt_main())
        return advance(chains, first, count, sweeps, tuning)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr("bayes_edu.inference.tuned._BLOCK_SECONDS", 1e-9)
    monkeypatch.setattr(Chains, "advance", press_ctrl_c_once)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, check)(**QUICK)


def test_a_short_predictive_check_flags_what_the_full_one_does():
    class OneStatistic(be.InteractionFactorAnalysis):
        def _statistics(self, outcomes):
            return {"mean": outcomes["score"].mean() + self.shift * (outcomes is self.observed)}

        def _discrepancies(self, outcomes, draw):
            return {}

    fit = OneStatistic(SCORES, rank=0, family="normal").fit(random_seed=1, progressbar=False)
    fit.model.shift = 0
    clean = fit.ppc(100)
    assert clean.passed
    assert len(clean.details["replicates"]) == 100
    verdicts = []
    for sds in np.linspace(2.2, 3.4, 7):  # across the line between a pass and a misfit
        fit.model.shift = sds * clean.table["sd"]["mean"]
        verdicts.append(fit.ppc().passed)
        assert [fit.ppc(draws).passed for draws in (20, 100)] == verdicts[-1:] * 2
    assert set(verdicts) == {True, False}


@given(st.integers(0, 100), st.integers(2, 6), st.integers(6, 40))
def test_folds_keep_groups_whole_and_spread_strata(seed, folds, count):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), 3)
    rare = groups < folds
    fold = assign_folds(groups.size, folds, rng, groups, rare)
    assert (pd.Series(fold).groupby(groups).nunique() == 1).all()
    assert np.ptp(np.bincount(fold, minlength=folds)) <= 3
    assert np.bincount(fold[rare]).max() <= 6


def test_a_flat_prior_moves_nothing():
    model = be.LatentBlockModel(be.datasets.placement_test(30, 8), 1, 1)
    assert not model.fit(random_seed=1, progressbar=False).prior_sensitivity().table["prior"].any()
