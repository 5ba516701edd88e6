"""The loop that runs every sweep, on an autoregression whose mixing is known."""

from types import SimpleNamespace

import numpy as np

from bayes_edu.inference.sampler import Sampler
from bayes_edu.inference.settings import fit_settings
from bayes_edu.inference.tuned import sample_tuned


def run(correlation, progressbar=False, max_sweeps=None):
    """Sample a quick quantity and a slow one, whose sweeps have this autocorrelation."""

    def sweep(state, data, priors, rng, sweeps, tuning):
        kept = correlation**sweeps
        state.slow[:] = kept * state.slow + np.sqrt(1 - kept**2) * rng.normal()
        state.quick[:] = rng.normal()

    sampler = Sampler(
        sweep,
        None,
        None,
        lambda rng: {"slow": rng.normal(size=1), "quick": rng.normal(size=1)},
        lambda values: SimpleNamespace(**values),
        {"slow": (), "quick": ()},
        {},
    )
    settings = fit_settings(1000, 4, 1, 0, "auto", progressbar, 1.0, max_sweeps)
    return sample_tuned(sampler, lambda draws: draws, settings).diagnostics


def test_a_slow_chain_gets_more_sweeps_and_says_how_long_they_take(capsys):
    verdict = run(0.97, progressbar=True)
    assert verdict.converged
    shown = capsys.readouterr()
    assert f"More sweeps needed, {verdict.sweeps_per_draw} for each draw: about" in shown.err
    assert not shown.out


def test_a_run_that_cannot_converge_stops_early_and_says_what_holds():
    verdict = run(0.9998)  # at the cap of 64 its ESS would be 26
    assert verdict.sweeps_per_draw == 8
    assert verdict.unreliable == ["slow"]
    assert "stopped early" in repr(verdict)
    assert "met the thresholds: 'quick'" in repr(verdict)
    assert run(0.9998, max_sweeps=8192).converged
