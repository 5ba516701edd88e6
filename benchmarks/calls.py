"""Every public call, on small and large simulated data that no sampler was tuned on."""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

import bayes_edu as be
from bayes_edu.datasets.evaluations import SKEWED
from bayes_edu.output.figures import Plot

_EVERY_FIT = (
    "fit.summary()",
    "fit.predict(new)",
    "fit.ppc().plot()",
    "fit.prior_sensitivity()",
    "fit.save(folder / 'fit.nc')",
    "be.load(folder / 'fit.nc')",
    "fit.report(folder / 'fit.html')",
    "fit.extend('posterior_predictive', 200)",
    "model.prior_predictive(50)",
    "model.simulate(fit)",
)


@dataclass(frozen=True)
class Case:
    """Lines of code to time in order, with the names that ``data(size)`` returns.

    ``refits`` cost a multiple of a fit, so they run on the small data alone.
    """

    name: str
    sizes: tuple[int, int]
    data: Callable[[int], dict[str, Any]]
    calls: tuple[str, ...]
    refits: tuple[str, ...] = ()

    def seconds(self, size: int, refits: bool) -> Iterator[tuple[str, float]]:
        """Yield each line with its time, which includes drawing any plot that it returns."""
        with tempfile.TemporaryDirectory() as folder:
            names = {"be": be, "folder": Path(folder), **self.data(size)}
            names |= {"quiet": {"random_seed": 1, "progressbar": False}, "sav": pyreadstat}
            for line in self.calls + self.refits * refits:
                started = time.perf_counter()
                exec(f"result = {line}", names)
                if isinstance(names["result"], Plot):
                    names["result"].savefig(Path(folder, "plot.png"))
                yield line, time.perf_counter() - started


def _fitted(build: str, *calls: str, loo: str = "fit.loo()") -> tuple[str, ...]:
    return (f"model = be.{build}", "fit = model.fit(**quiet)", *_EVERY_FIT, loo, *calls)


def _school(students: int) -> dict[str, Any]:
    teachers = students // 25
    scores = be.datasets.school_scores(students, teachers, 12 / teachers, (0.9, 0.6), random_seed=7)
    people = scores[["student"]].drop_duplicates()
    people["age"] = np.random.default_rng(7).normal(size=len(people))
    return {"scores": scores, "new": scores, "people": people}


def _survey(students: int) -> dict[str, Any]:
    predictors, rng = int(2 * students**0.5), np.random.default_rng(7)
    data = be.datasets.student_survey(
        students, predictors, 12, schools=students // 30, missing=0.04, random_seed=7
    )
    values = {f"value_{k}": data["advanced"] ^ (rng.random(students) < 0.05) for k in range(5)}
    data = data.drop(columns="advanced").assign(**values, weight=rng.lognormal(0, 0.3, students))
    return {"data": data, "new": data, "values": list(values)}


def _forms(cutpoints: Any, missing: float) -> Callable[[int], dict[str, Any]]:
    def data(forms: int) -> dict[str, Any]:
        table = be.datasets.course_evaluations(forms, 9, 11, (0.7, 0.4), cutpoints, missing, 7)
        x, y = (list(table.filter(like=subject)) for subject in ("course_", "teacher_"))
        return {"forms": table, "x": x, "y": y, "new": table[x]}

    return data


def _trial(students: int) -> dict[str, Any]:
    roster, logs = be.datasets.tutoring_trial(
        students, students // 25, students // 50, 15 * students, 90, 5, random_seed=7
    )
    roles = {"covariates": list(roster.loc[:, "pretest":]), "groups": ["school", "teacher"]}
    return {"roster": roster, "logs": logs, "roles": roles, "new": roster}


def _test(students: int) -> dict[str, Any]:
    answers = be.datasets.placement_test(students, 60, booklets=2, random_seed=7)
    return {"answers": answers, "new": answers}


def _table(rows: int) -> dict[str, Any]:
    return {"table": be.datasets.student_survey(rows, 40, schools=50, missing=0.04, random_seed=7)}


def _timss(students: int) -> dict[str, Any]:
    """Simulate IEA's student, link and teacher files, with 100 questions for each role."""
    rng, ids = np.random.default_rng(7), np.arange(students)

    def answers(role: str, rows: int) -> dict[str, Any]:
        return {f"A{role}BG{number:03}": rng.integers(1, 5, rows) for number in range(100)}

    school = ids // 25
    design = {"IDSCHOOL": school, "TOTWGT": 1, "JKZONE": school // 2 % 75, "JKREP": school % 2}
    scores = {f"ASMMAT0{value}": rng.normal(600, 70, students) for value in range(1, 6)}
    files = {
        "sg": {"IDSTUD": ids, **design, **scores, **answers("S", students)},
        "st": {"IDSTUD": ids, "IDTEACH": school, "IDLINK": 1, "MATWGT": 1},
        "tg": {"IDTEACH": np.unique(school), "IDLINK": 1, **answers("T", school[-1] + 1)},
    }
    return {"files": {f"a{k}simm5.sav": pd.DataFrame(x | {"IDCNTRY": 1}) for k, x in files.items()}}


_CHECKS = ("model.cross_validate(5, **quiet)", "model.check_recovery(fit, 5, **quiet)")
_CCA = (
    "fit.dimensions(), fit.correlations(), fit.weights(), fit.loadings()",
    "fit.plot_forest()",
    "fit.plot_dimensions()",
    "fit.scores()",
    "fit.classical()",
    "fit.stability(fit)",
    "fit.plot_structure()",
)
_STRATA = "LatentPrincipalStratification(roster, logs, **roles{})"

CASES = {
    "interaction": [
        Case(
            "Interaction factors, students",
            (500, 6000),
            _school,
            _fitted(
                "InteractionFactorAnalysis(scores)",
                "fit.ranks(), fit.interaction_probability(), fit.variance_shares()",
                "fit.plot_shares()",
                "fit.students(), fit.teachers()",
                "fit.factors('student', 'varimax')",
                "fit.completed()",
                "fit.assign(top=3)",
                "fit.assign(capacity=27)",
                "fit.matching()",
                "fit.plot_heatmaps()",
                "fit.singular_values(**quiet)",
                "fit.robustness(**quiet)",
                "model.network()",
                "model.soft_impute()",
            ),
            (*_CHECKS, "fit.associate(people, **quiet)"),
        )
    ],
    "elastic_net": [
        Case(
            "Elastic net with weights, schools, gaps and five plausible values, students",
            (600, 12_000),
            _survey,
            _fitted(
                "ElasticNetLogit(data, values, group='school', weights='weight')",
                "fit.coefficients('marginal_effect')",
                "fit.group_effects(), fit.plausible_value_variance()",
                "fit.evaluate(new)",
                "fit.plot_coefficients()",
                "fit.select(**quiet)",
                "model.classical()",
            ),
            _CHECKS,
        )
    ],
    "cca": [
        Case(
            "CCA with gaps, forms",
            (150, 20_000),
            _forms(None, 0.01),
            _fitted("ProbabilisticCCA(forms, x, y)", *_CCA, "fit.select()"),
            _CHECKS,
        ),
        Case(
            "Ordinal CCA, forms",
            (150, 4000),
            _forms(SKEWED, 0.01),
            _fitted("ProbabilisticCCA(forms, x, y, 'ordinal')", *_CCA),
            _CHECKS,
        ),
    ],
    "stratification": [
        Case(
            "Principal strata, students",
            (700, 12_000),
            _trial,
            _fitted(
                _STRATA.format(""),
                "model.design_based(), model.attrition()",
                "fit.effect_curve(), fit.potential_outcomes(), fit.items()",
                "fit.plot_potential_outcomes()",
                "fit.plot_traits()",
                "fit.plot_items()",
                "fit.traits()",
                "fit.identification()",
                "fit.observed_share()",
                "fit.plot_effect()",
                "fit.plot_work()",
                f"be.{_STRATA.format(', measurement="2pl"')}.fit(**quiet)",
                loo="fit.loo('outcome')",
            ),
            (*_CHECKS, "model.placebo(**quiet)"),
        )
    ],
    "latent_block": [
        Case(
            "Latent blocks in two booklets, students",
            (200, 5000),
            _test,
            _fitted(
                "LatentBlockModel(answers)",
                "fit.partition(), fit.icl_table(), fit.blocks(), fit.profile_gaps()",
                "fit.plot_profiles()",
                "fit.plot_icl()",
                "fit.membership()",
                "fit.co_membership()",
                "fit.plot_blocks()",
                "fit.size_probabilities()",
                "fit.variational()",
                "fit.robustness(**quiet)",
            ),
            (*_CHECKS, "fit.starts_study(**quiet)"),
        )
    ],
    "files": [
        Case(
            "Files of 42 columns, rows",
            (1000, 100_000),
            _table,
            (
                "table.to_csv(folder / 'a.csv', index=False)",
                "be.read_table(folder / 'a.csv')",
                "table.to_csv(folder / 'b.csv', index=False, sep=';', decimal=',')",
                "be.read_table(folder / 'b.csv')",
                "sav.write_sav(table, folder / 'a.sav')",
                "be.read_table(folder / 'a.sav')",
                "table.to_parquet(folder / 'a.parquet')",
                "be.read_table(folder / 'a.parquet')",
                "table[:20_000].to_excel(folder / 'a.xlsx', index=False)",
                "be.read_table(folder / 'a.xlsx')",
            ),
        ),
        Case(
            "TIMSS files, students",
            (4000, 40_000),
            _timss,
            (
                "[sav.write_sav(table, folder / name) for name, table in files.items()]",
                "study = be.timss.load(folder)",
                "study.means(), study.benchmarks(), study.split()",
            ),
        ),
    ],
}
