"""PISA, ICILS, PIRLS and several countries, on simulated files and on the real ones."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from bayes_edu.data.summary import DataSummary
from bayes_edu.surveys.questions import Codebook
from bayes_edu.surveys.timss_and_pirls import TIMSS
from tests.surveys import simulated
from tests.surveys.simulated import PISA_REPLICATES, iea_files, pisa_students, save

pytestmark = pytest.mark.filterwarnings("error")


def by_hand(frame, scores, weights, replicates, multiplier):
    values = frame[scores].to_numpy()
    means = np.average(values, 0, frame[weights])
    squares = sum((np.average(values, 0, frame[name]) - means) ** 2 for name in replicates)
    between = (1 + 1 / len(scores)) * means.var(ddof=1)
    return pytest.approx([means.mean(), np.sqrt(multiplier * squares.mean() + between)])


def estimate(study, row="all"):
    return study.means().loc[row, ["mean", "se"]].tolist()


@pytest.fixture(scope="module")
def pisa(tmp_path_factory):
    path = tmp_path_factory.mktemp("pisa") / "students.sav"
    save(pisa_students(), path)
    return path


@pytest.fixture(scope="module")
def two_countries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timss")
    iea_files(folder, "korm7", mean=600, seed=0)
    iea_files(folder, "turm7", mean=500, seed=4, schools=20)
    return folder


def test_pisa_uses_fays_replicates_and_keeps_the_test_out(pisa):
    study = be.pisa.load(pisa, "kor", "reading")
    assert study.predictors == ["ST013Q01TA", "ESCS", "ST004D01T"]
    assert study.scores == [f"PV{value}READ" for value in range(1, 11)]
    assert study.title == "PISA 2018, KOR, reading: level 2 benchmark (407.47 or more)"
    frame = pisa_students().query("CNT == 'KOR'")
    assert estimate(study) == by_hand(frame, study.scores, "W_FSTUWT", PISA_REPLICATES, 0.05)
    assert study.data["level_2_10"].tolist() == (frame["PV10READ"] >= 407.47).tolist()


def test_pisa_to_2012_has_other_names_and_text_codes(tmp_path):
    frame = pisa_students(["TUR"]).drop(columns="CYC").filter(regex="^(?!PV([6-9]|10))")
    frame = frame.rename(columns={"CNTSCHID": "schoolid", "CNTSTUID": "StIDStd"})
    frame = frame.rename(columns=lambda name: name.replace("W_FSTURWT", "W_FSTR"))
    frame["IC05Q01"] = np.resize(["01", "02", "03", "99"], len(frame))
    frame["COBN_S"] = np.resize(["079200", "027600", "010000", "999997"], len(frame))
    save(frame.assign(mine=frame["PV1MATH"]), tmp_path / "old.sav", labels={"mine": None})
    study = be.pisa.load(tmp_path / "old.sav")
    assert (study.school, len(study.scores), study.categorical) == ("SCHOOLID", 5, ["COBN_S"])
    np.testing.assert_equal(study.data["IC05Q01"][:4].to_numpy(), [1, 2, 3, np.nan])
    assert study.data["COBN_S"].isna().mean() == 0.25
    assert "MINE" not in study.data


def test_pisa_joins_schools_within_their_country(pisa, tmp_path):
    schools = pisa_students()[["CNT", "CNTSCHID"]].drop_duplicates()
    schools["SCHSIZE"] = schools["CNTSCHID"] + 1000 * (schools["CNT"] == "KOR")
    save(schools.assign(W_SCHGRNRABWT=schools["SCHSIZE"]), tmp_path / "schools.sav")
    study = be.pisa.load(pisa, ["TUR", "KOR"], schools=tmp_path / "schools.sav")
    assert study.data.groupby("CNT")["SCHSIZE"].min().to_dict() == {"KOR": 1000, "TUR": 0}
    assert study.predictors == ["CNT", "ST013Q01TA", "ESCS", "ST004D01T", "SCHSIZE"]


def test_pisa_takes_the_memory_of_the_countries_asked_for(tmp_path):
    one = pisa_students(["TUR"], size=6)
    many = pd.concat([one.assign(CNT=f"C{number}") for number in range(40)] + [one])
    peaks = []
    for frame in (one, many):
        save(frame, tmp_path / "students.sav")
        tracemalloc.start()
        assert len(be.pisa.load(tmp_path / "students.sav", "TUR").data) == len(one)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < many.memory_usage().sum() / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "3 countries. Choose country= from 'FIN', 'KOR', 'TUR'"),
        ({"country": ["TUR", "JPN"]}, "no student of 'JPN'"),
        ({"country": 792}, "takes a code"),
        ({"country": "TUR", "subject": "science"}, "lacks 'PV1SCIE'"),
        ({"country": "TUR", "benchmark": 2}, "some students reach.*'level 2'"),
    ],
)
def test_bad_pisa_options_name_the_cause(pisa, options, message):
    with pytest.raises(be.DataError, match=message):
        be.pisa.load(pisa, **options)


def test_icils_uses_its_ready_replicates(tmp_path):
    frame = simulated.icils_files(tmp_path, "KOR")
    study = be.icils.load(tmp_path, questionnaires=["student", "school"])
    assert study.predictors == ["IS3G03", "S_GENEFF", "P_NUMSTD"]
    assert study.classroom == "IDCLASS"
    replicates = frame.filter(like="SRWGT")
    assert estimate(study) == by_hand(frame, study.scores, "TOTWGTS", replicates, 1)
    thinking = be.icils.load(tmp_path, subject="CT", benchmark=500)
    assert thinking.data["reaches_500_2"].tolist() == (frame["PV2CT"] >= 500).tolist()


@pytest.mark.parametrize(
    ("load", "main", "further", "apart", "columns"),
    [
        (be.timss.load, "m6", "n1", "m6l", ("ASMMAT", "MATWGT")),
        (be.pirls.load, "r4", "l2", "a5", ("ASRREA", "TCHWGT")),
    ],
    ids=["Numeracy", "Literacy"],
)
def test_further_samples_are_stacked_with_their_cycle(
    tmp_path, load, main, further, apart, columns
):
    first = iea_files(tmp_path, f"mar{main}", *columns)
    second = iea_files(tmp_path, f"mar{further}", *columns, first_id=1000, mean=400)
    iea_files(tmp_path, f"jor{further}", *columns)
    iea_files(tmp_path, f"mar{apart}", *columns)
    study = load(tmp_path, country="MAR", cycle=main)
    both = pd.concat([first, second])
    assert study.data["IDSTUD"].tolist() == both["IDSTUD"].tolist()
    assert study.predictors == ["ASBG03", "ASBG04", "ASBE02A", "ITSEX", "ATBG01"]
    mean = np.average(both[study.scores].mean(axis=1), weights=both["TOTWGT"])
    assert estimate(study)[0] == pytest.approx(mean)
    assert study.data_summary.table.loc["Rows of the student file", "count"] == len(both)
    assert f"asgmar{further} belongs" in repr(study.data_summary)
    assert ("'asgmarm6l' are of other" in repr(study.data_summary)) == (main == "m6")
    assert len(load(tmp_path, country="JOR").data) == len(first)


def test_numeracy_has_no_science(tmp_path):
    iea_files(tmp_path, "marm6", "ASSSCI", "SCIWGT")
    iea_files(tmp_path, "marn1", first_id=1000)
    with pytest.warns(be.DataWarning, match="Numeracy has no science scores: 'asgmarn1'"):
        assert len(be.timss.load(tmp_path, subject="science").data) == 360


def test_names_may_have_a_prefix(tmp_path):
    iea_files(tmp_path, "turm7")
    for file in list(tmp_path.iterdir()):
        file.rename(tmp_path / f"TIMSS19_{file.name}")
    (tmp_path / "._TIMSS19_asgturm7.sav").write_text("A hidden copy that macOS makes")
    assert "ATBG01" in be.timss.load(tmp_path).predictors
    with pytest.raises(be.DataError, match=r"no PIRLS student file.*'asgturm7'"):
        be.pirls.load(tmp_path)


def test_several_countries_keep_their_ids_apart_and_count_equally(two_countries):
    study = be.timss.load(two_countries, country=["KOR", "tur"])
    counts = study.data[[study.school, study.classroom, study.student, "IDTEACH"]].nunique()
    assert counts.tolist() == [50, 100, 600, 100]
    assert study.predictors[0] == study.categorical[0] == study.country
    for part in (study, *study.split(), study.subset(study.data["ASBG03"] == 1)):
        totals = part.data.groupby(study.country)[part.weights].sum()
        assert totals["KOR"] == pytest.approx(totals["TUR"])
    assert study.split()[1].data.groupby(study.country)[study.school].nunique().tolist() == [9, 6]

    alone = {name: estimate(be.timss.load(two_countries, country=name)) for name in ("KOR", "TUR")}
    for name, part in study.countries().items():
        assert estimate(study, name) == pytest.approx(alone[name])
        assert estimate(part) == pytest.approx(alone[name])
        assert part.country is None and study.country not in part.predictors
    means, errors = np.transpose(list(alone.values()))
    assert estimate(study) == pytest.approx([means.mean(), np.hypot(*errors) / 2])
    assert study.benchmarks("ITSEX").index.names == [study.country, "ITSEX", "benchmark"]


def test_countries_can_count_by_their_size(two_countries):
    study = be.timss.load(two_countries, country="all", country_weights="population")
    mean = np.average(study.data[study.scores].mean(axis=1), weights=study.data["TOTWGT"])
    assert study.weights == "TOTWGT" and estimate(study)[0] == pytest.approx(mean)
    with pytest.raises(be.DataError, match=r"no student file for country=\['JPN'\]"):
        be.timss.load(two_countries, country=["KOR", "JPN"])


def test_a_question_must_be_the_same_and_asked_in_every_country(tmp_path):
    for country in ("kor", "tur", "jpn"):
        frame = iea_files(tmp_path, f"{country}m7")
        frame = frame.drop(columns=["ASBG04"] * (country == "tur"))
        save(frame, tmp_path / f"asg{country}m7.sav", {"ASBE02A": "OWNS <COUNTRY SPECIFIC>"})
    assert be.timss.load(tmp_path, country="all").predictors[1:] == ["ASBG03", "ITSEX", "ATBG01"]


def test_labels_end_on_valid_answers_when_an_export_keeps_the_missing_ones(tmp_path):
    frame = iea_files(tmp_path, "turm7")
    frame["ASDGSB"] = frame["ASBG03"]
    frame["ASBGSB"] = 12.5 - frame["ASBG03"]
    frame["ASBG06A"] = np.resize([1, 2, 3, 4, 5, 6, 7], len(frame))
    answers = {
        "ASBGSB": {999999: "Omitted or invalid"},
        "ASDGSB": {1: "Never", 2: "Monthly", 3: "Weekly", 6: "Logically not applicable"},
        "ASBG06A": dict(enumerate([*"ABCDEF", "Not applicable"], 1)),
    }
    save(frame, tmp_path / "asgturm7.sav", answers=answers, declare=False)
    study = be.timss.load(tmp_path)
    assert study.labels["ASBG03"].endswith("(1 = Agree a lot to 3 = Disagree)")
    assert study.labels["ASDGSB"].endswith("(1 = Never to 3 = Weekly)")
    assert study.labels["ASBGSB"].endswith("(low = Weekly to high = Never)")
    assert study.data["ASBG06A"].max() == 7 and study.categorical == ["ASBG06A"]


def test_r_factors_become_codes_that_mean_the_same_in_every_file():
    def entered(levels):
        frame = pd.DataFrame({"ASBG04": pd.Categorical(["Many", "None", None], levels)})
        return codebook.enter(frame, {}, {}, "a.RData", DataSummary())["ASBG04"]

    codebook = Codebook(TIMSS)
    np.testing.assert_equal(entered(["None", "Some", "Many"]).to_numpy(), [3, 1, np.nan])
    with pytest.raises(be.DataError, match="levels of 'ASBG04'"):
        entered(["None", "Many"])
    assert codebook.is_nominal("ASBG04", entered(["Many", "None", "Some"]))


def test_turkey_2019_as_haven_exports_it(real_data):
    study = be.timss.load(real_data / "timss2019")
    assert np.round(estimate(study), 2).tolist() == [522.86, 4.45]
    assert not [text for text in study.labels.values() if "Omitted" in text or "Logically" in text]
    assert study.labels["ITSEX"].endswith("(1 = Female, 2 = Male)")
    assert study.labels["ASBGSB"].endswith("high = Never or Almost Never)")
    assert not [name for name in study.predictors if name.startswith("ASBE01")]


def test_icils_matches_the_user_guide(real_data):
    means = be.icils.load(real_data / "icils", country="all").means()[["mean", "se"]].round(2)
    assert means.loc[["KOR", "DNK"]].to_numpy().tolist() == [[540.40, 2.52], [517.86, 2.67]]


@pytest.mark.parametrize(
    ("year", "subject", "mean", "girls"),
    [
        (2018, "reading", [465.63, 2.17], [478.380, 2.710, 79.400, 1.302]),
        pytest.param(
            2018,
            "mathematics",
            [453.51, 2.26],
            [451.015, 2.873, 62.404, 1.427],
            marks=pytest.mark.slow,
        ),
        pytest.param(
            2012,
            "mathematics",
            [447.98, 4.83],
            [443.948, 5.658, 56.763, 2.440],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_pisa_and_its_girls_match_r_survey(real_data, year, subject, mean, girls):
    study = be.pisa.load(real_data / "pisa" / f"PISA_STU_{year}.rda", subject=subject)
    assert np.round(estimate(study), 2).tolist() == mean
    part = study.subset(study.data["ST004D01T" if year == 2018 else "ST04Q01"] == 1)
    level_2 = part.benchmarks().loc["level 2", ["percent", "se"]].tolist()
    assert estimate(part) + level_2 == pytest.approx(girls, abs=1e-3)
