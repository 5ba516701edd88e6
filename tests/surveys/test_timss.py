"""The TIMSS loader, on small simulated files with IEA's names and on the real ones."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayes_edu as be

pytestmark = pytest.mark.filterwarnings("error")

SIZE = 60
SCALE = {1: "AGREE A LOT", 2: "AGREE", 3: "DISAGREE", 9: "OMITTED"}
MAJOR = {1: "MATHEMATICS", 2: "SCIENCE", 3: "OTHER"}


def tables(letter="A"):
    """Ten schools of six. Student 0 has two mathematics teachers, and student 1 has none."""
    rng, ids = np.random.default_rng(0), np.arange(SIZE)
    students = pd.DataFrame({"IDSTUD": ids, "IDSCHOOL": ids // 6, "JKZONE": ids // 12 + 1})
    students = students.assign(JKREP=ids // 6 % 2, TOTWGT=rng.uniform(5, 50, SIZE))
    for scale in ("MMAT", "SSCI"):
        ability = rng.normal(600, 70, SIZE)
        for value in range(1, 6):
            students[f"{letter}S{scale}0{value}"] = ability + rng.normal(0, 5, SIZE)
    students.loc[2, students.filter(like="MMAT").columns] = [625, 630, 624.99, 600, 500]  # a tie
    answers = {
        "SBG01": ids % 2 + 1,
        "SBG02": ids % 12 + 1,  # a month, where 9 is valid
        "SBG03": np.where(ids == 5, 9, ids % 3 + 1),
        "SBG04": np.where(ids % 5 == 0, 9, ids % 3 + 1),
        "SBG05": 9,
        "SBG06": 1,
        "SMSCPT": ids,
        "SDMLOWP": ids % 2,
        "SDMCORP": ids,
    }
    students = students.assign(ITSEX=ids % 2 + 1, **{letter + k: v for k, v in answers.items()})
    own = students[["IDSTUD"]].assign(IDTEACH=students["IDSCHOOL"])
    science = own.assign(IDLINK=1, MATWGT=0.0, SCIWGT=students["TOTWGT"])
    maths = own.assign(IDLINK=2, MATWGT=students["TOTWGT"], SCIWGT=0.0).drop(1)
    second = maths.loc[[0]].assign(IDTEACH=1, MATWGT=0.25 * maths["MATWGT"][0])
    maths.loc[0, "MATWGT"] *= 0.75
    teachers = pd.DataFrame({"IDTEACH": np.repeat(np.arange(10), 2), "IDLINK": [1, 2] * 10})
    teachers[f"{letter}TBG01"] = 100 * teachers["IDLINK"] + teachers["IDTEACH"]
    teachers[f"{letter}TBG02"] = teachers["IDTEACH"] % 3 + 1
    links = pd.concat([science, maths, second], ignore_index=True)
    return {"sg": students, "st": links, "tg": teachers}


def write(folder, files, letter="a", ending="simm5", declare=True):
    for kind, frame in files.items():
        coded = [name for name in frame if name[1:] in ("SBG03", "SBG04", "SBG05")]
        pyreadstat.write_sav(
            frame.assign(IDCNTRY=1).astype(float),
            folder / f"{letter}{kind}{ending}.sav",
            column_labels={"ASBG03": "LIKES <MATHS>"} if "ASBG03" in frame else None,
            missing_ranges={name: [9] for name in coded if declare},
            variable_value_labels=dict.fromkeys(coded, SCALE)
            | {name: MAJOR for name in frame if name[1:] == "TBG02"},
        )
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("timss"), tables())


@pytest.fixture(scope="module")
def study(folder):
    return be.timss.load(folder)


def counted(study, why):
    return sum(count for what, count, reason in study.data_summary.rows if why in what + reason)


def test_only_answers_are_predictors(study):
    assert set(study.predictors) == {"ASBG02", "ASBG03", "ASBG04", "ITSEX", "ATBG01", "ATBG02"}
    assert study.categorical == ["ATBG02"]
    assert [counted(study, why) for why in ("empty", "constant", "same question")] == [1, 1, 1]
    read = sum(tables()[kind].shape[1] + 1 for kind in ("sg", "tg"))
    assert counted(study, "kept out") + counted(study, "Predictors dropped") + 6 == read


def test_each_variable_has_its_own_missing_codes_and_direction(study):
    assert study.data["ASBG03"].isna().sum() == 1
    assert (study.data["ASBG02"] == 9).sum() == 5
    assert study.labels == study.data.attrs["labels"]
    assert study.labels["ASBG03"] == "LIKES <MATHS> (1 = AGREE A LOT to 3 = DISAGREE)"
    assert study.labels["ATBG02"].endswith("(1 = MATHEMATICS, 2 = SCIENCE, 3 = OTHER)")


def test_each_student_counts_once_shared_by_the_link_weights(study):
    weights, data = tables()["sg"]["TOTWGT"], study.data
    np.testing.assert_allclose(data.groupby(study.student)[study.weights].sum(), weights)
    shared = data[data[study.student] == 0]
    np.testing.assert_allclose(shared[study.weights] / weights[0], [0.75, 0.25])
    assert shared["ATBG01"].tolist() == [200, 201]
    assert data.loc[data[study.student] == 1, "ATBG01"].isna().all()
    assert counted(study, "several mathematics") == counted(study, "without a mathematics") == 1
    assert counted(study, "not a mathematics teacher") == SIZE


@pytest.mark.filterwarnings("ignore::bayes_edu.DataWarning")
def test_the_model_counts_a_shared_student_once(study):
    model, weights = be.ElasticNetLogit(study), tables()["sg"]["TOTWGT"]
    by_student = (
        pd.Series(model.sample.survey.weights).groupby(model.tables["data"]["IDSTUD"]).sum()
    )
    assert len(model.matrix) == SIZE + 1
    np.testing.assert_allclose(by_student, weights / weights.mean(), rtol=1e-6)


def test_a_score_at_the_benchmark_reaches_it(study):
    assert study.data.set_index("IDSTUD").loc[2, study.outcomes].tolist() == [1, 1, 0, 0, 0]


def test_science_has_its_own_scores_and_teachers(folder):
    study = be.timss.load(folder, subject="science", benchmark="high")
    assert (study.data["ATBG01"] == 100 + study.data["IDSCHOOL"]).all()
    assert (study.data["high_3"] == (tables()["sg"]["ASSSCI03"] >= 550)).all()


def test_grade_8_reads_the_file_of_the_subjects_teachers(tmp_path):
    files = tables("B")
    files["tm"] = files.pop("tg")
    files["ts"] = files["tm"].assign(BTBG01=-files["tm"]["BTBG01"])
    write(tmp_path, files, "B", "SIMm7")
    assert be.timss.load(tmp_path).data["BTBG01"].min() == 200
    assert be.timss.load(tmp_path, subject="science").data["BTBG01"].max() == -100


def test_row_order_in_the_files_changes_nothing(study, tmp_path):
    write(tmp_path, {kind: frame[::-1] for kind, frame in tables().items()})
    pd.testing.assert_frame_equal(be.timss.load(tmp_path).data, study.data)


def test_school_and_home_questionnaires(tmp_path):
    schools = pd.DataFrame({"IDSCHOOL": range(9), "ACBG01": np.arange(9) + 20})
    homes = pd.DataFrame({"IDSTUD": range(SIZE), "ASBH01": np.arange(SIZE) + 100, "ITSEX": 1})
    write(tmp_path, tables() | {"cg": schools, "sh": homes})
    study = be.timss.load(tmp_path, questionnaires=["school", "home", "student"])
    assert (study.data["ASBH01"] - study.data["IDSTUD"] == 100).all()
    assert (study.data["ACBG01"] - study.data["IDSCHOOL"]).dropna().eq(20).all()
    assert counted(study, "without a row in the school file") == 6
    assert "ITSEX" in study.predictors and "ATBG01" not in study.predictors
    assert be.timss.load(tmp_path, questionnaires="school").predictors == ["ACBG01"]


@pytest.mark.parametrize(("kind", "role"), [("st", "link"), ("tg", "teacher")])
def test_a_missing_file_still_loads_the_students(tmp_path, kind, role):
    write(tmp_path, {name: frame for name, frame in tables().items() if name != kind})
    with pytest.warns(be.DataWarning, match=f"lacks the {role} file a{kind}simm5.*no teacher"):
        study = be.timss.load(tmp_path)
    assert len(study.data) == SIZE and counted(study, "no teacher predictors") == 1


def test_the_papers_recipe(folder):
    kept = be.timss.load(folder, recipe="paper", listwise=False)
    assert (kept.outcomes, kept.weights, kept.categorical) == (["advanced"], None, [])
    assert kept.data["IDSTUD"].tolist() == [i for i in range(SIZE) if i != 2]
    assert kept.data["ATBG01"][0] == 200  # the first mathematics teacher, not the first link
    assert "ASBG04" not in kept.predictors
    votes = (tables()["sg"].filter(like="MMAT") >= 625).sum(axis=1).drop(2)
    assert kept.data["advanced"].tolist() == (votes >= 3).tolist()
    complete = be.timss.load(folder, recipe="paper")
    assert set(kept.data["IDSTUD"]) - set(complete.data["IDSTUD"]) == {1, 5}
    train, test = complete.split()
    assert (len(train.data), len(test.data)) == (39, 18)
    assert abs(test.data["advanced"].sum() - 18 * complete.data["advanced"].mean()) < 1


def test_the_default_split_holds_out_whole_schools(study):
    train, test = study.split()
    assert test.data["IDSCHOOL"].nunique() == 3
    assert not set(train.data["IDSCHOOL"]) & set(test.data["IDSCHOOL"])
    assert len(train.data) + len(test.data) == len(study.data)
    assert train.labels == study.labels and counted(train, "set aside") == len(test.data)
    assert counted(study, "set aside") == 0
    assert study.split()[1].data.equals(test.data)
    assert not study.split(random_seed=1)[1].data.equals(test.data)
    train, test = study.split(by="student")
    assert not set(train.data["IDSTUD"]) & set(test.data["IDSTUD"])


def test_a_subset_matches_rows_by_label(study):
    girls = study.data["ITSEX"] == 1
    assert (study.subset(girls[::-1]).data["ITSEX"] == 1).all()
    for bad in ([True], study.data["ITSEX"], girls & ~girls):
        with pytest.raises(be.DataError, match="keep"):
            study.subset(bad)


@pytest.mark.parametrize(("code", "both_halves"), [("m5", False), ("m6", True)])
def test_the_jackknife_equals_explicit_replicate_weights(tmp_path, code, both_halves):
    study = be.timss.load(write(tmp_path, tables(), ending=f"sim{code}"))

    def by_hand(students, values):
        weights = students["TOTWGT"]
        means, squares = np.average(values, 0, weights), 0
        for zone in range(1, 6):
            for half in (0, 1) if both_halves else (1,):
                factor = np.where(students["JKZONE"] == zone, 2 * (students["JKREP"] == half), 1)
                squares += (np.average(values, 0, weights * factor) - means) ** 2
        sampling = squares.mean() / 2 if both_halves else squares[0]
        return pytest.approx([means.mean(), np.sqrt(sampling + 1.2 * means.var(ddof=1))])

    everyone = tables()["sg"]
    for students, mean, rate in (
        (everyone, study.means().loc["all"], study.benchmarks().loc["high"]),
        (everyone[1::2], study.means("ITSEX").loc[2], study.benchmarks("ITSEX").loc[2, "high"]),
    ):
        scores = students.filter(like="MMAT").to_numpy()
        assert mean[["mean", "se"]].tolist() == by_hand(students, scores)
        assert rate[["percent", "se"]].tolist() == by_hand(students, 100 * (scores >= 550))
    assert study.means("ASBG03")["students"].sum() == SIZE
    assert study.means("IDSCHOOL")["se"].isna().any()


def test_samples_are_chosen_and_never_stacked(tmp_path):
    (tmp_path / "SPSS Data").mkdir()
    for ending in ("simm7", "simb7", "othm7"):
        write(tmp_path / "SPSS Data", tables(), ending=ending)
    with pytest.raises(be.DataError, match="country= from 'OTH', 'SIM'; cycle= from 2019, 'b7'"):
        be.timss.load(tmp_path)
    for cycle in (2019, "b7"):
        assert len(be.timss.load(tmp_path, country="SIM", cycle=cycle).data) == SIZE + 1


@pytest.mark.parametrize("cycle", [2019, 2023], ids=["SAS", "R"])
def test_sas_and_r_files(cycle):
    study = be.timss.load(
        Path(__file__).parents[1] / "readers" / "files", cycle=cycle, questionnaires="student"
    )
    np.testing.assert_equal(study.data["ASBG04"].to_numpy(), [1, 2, 3, np.nan])
    assert study.labels["ASBG04"].startswith("Books")
    assert study.means()["mean"].item() == 600


def test_codes_that_lost_their_declarations_are_refused(tmp_path):
    with pytest.raises(be.DataError, match=r"'ASBG03'.*without declaring"):
        be.timss.load(write(tmp_path, tables(), declare=False))


def test_one_undeclared_code_stays_an_answer_with_a_warning(tmp_path):
    files = tables()
    files["sg"]["ASBG07"] = np.tile([1, 2, 9], SIZE // 3)
    files["sg"]["ASBG08"] = files["sg"]["ASBG09"] = files["sg"]["ITSEX"]
    with pytest.warns(be.DataWarning, match="'ASBG07' it is not declared"):
        assert be.timss.load(write(tmp_path, files)).data["ASBG07"].max() == 9


def test_students_without_scores_or_weight_are_counted(tmp_path):
    files = tables()
    files["sg"].loc[7, "ASMMAT02"], files["sg"].loc[8, "TOTWGT"] = np.nan, 0
    study = be.timss.load(write(tmp_path, files))
    assert study.data["IDSTUD"].nunique() == SIZE - 2
    assert counted(study, "they lack") == counted(study, "not in the sample") == 2


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("sg", lambda t: t.drop(columns="ASMMAT05"), "lacks 'ASMMAT05'"),
        ("sg", lambda t: t.assign(TOTWGT=-1), "weights of at least 0"),
        ("sg", lambda t: t.assign(JKREP=2), "0 or 1"),
        ("sg", lambda t: t.assign(IDSCHOOL=np.nan), "an ID in every row"),
        ("sg", lambda t: pd.concat([t, t]), "repeats"),
        ("tg", lambda t: pd.concat([t, t]), "repeats"),
        ("tg", lambda t: t.assign(IDTEACH=t["IDTEACH"] + 50), "No row of atgsimm5"),
        ("st", lambda t: t.assign(IDSTUD=t["IDSTUD"] + 500), "No row of astsimm5"),
        ("st", lambda t: t.assign(MATWGT=0), "links no student"),
    ],
)
def test_faulty_files_name_the_cause(tmp_path, kind, change, message):
    files = tables()
    with pytest.raises(be.DataError, match=message):
        be.timss.load(write(tmp_path, files | {kind: change(files[kind])}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject": "mathematic"}, "Did you mean 'mathematics'"),
        ({"questionnaires": ["teachers"]}, "Did you mean 'teacher'"),
        ({"country": "KOR"}, "country= from 'SIM'"),
        ({"max_missing": 10}, "from 0 to 1"),
        ({"questionnaires": []}, "No predictor is left"),
    ],
)
def test_bad_options_name_the_cause(folder, options, message):
    with pytest.raises(be.DataError, match=message):
        be.timss.load(folder, **options)


def test_an_empty_folder_says_what_to_expect(tmp_path):
    with pytest.raises(be.DataError, match="asgkorm5"):
        be.timss.load(tmp_path)


def test_the_study_describes_itself(study):
    for text in (repr(study), study._repr_html_()):
        assert "TIMSS 2011, SIM, grade 4" in text and "60 students in 10 schools (61 rows)" in text


@pytest.mark.parametrize(
    ("cycle", "students", "mean", "advanced"),
    [(2003, 4535, [564.56, 1.60], [20.60, 0.80]), (2011, 4411, [585.37, 1.68], [29.68, 0.97])],
)
def test_japan_matches_the_reference_estimates(real_data, cycle, students, mean, advanced):
    with pytest.warns(be.DataWarning, match="link file") if cycle == 2011 else nullcontext():
        study = be.timss.load(real_data / "timss", cycle=cycle)
    assert len(study.data) == students
    assert study.means().loc["all", ["mean", "se"]].round(2).tolist() == mean
    assert study.benchmarks().loc["advanced", ["percent", "se"]].round(2).tolist() == advanced


def test_japan_2003_under_the_papers_recipe(real_data):
    kept = be.timss.load(real_data / "timss", cycle=2003, recipe="paper", listwise=False)
    complete = be.timss.load(real_data / "timss", cycle=2003, recipe="paper")
    read = [f"Rows of the {role} file" for role in ("student", "link", "teacher")]
    assert kept.data_summary.table.loc[read, "count"].tolist() == [4535, 5322, 178]
    assert (counted(kept, "tie in"), len(kept.data), len(kept.predictors)) == (37, 4498, 238)
    assert len(complete.data) == 1176
    training = [len(s.subset(s.data["IDSCHOOL"] % 10 >= 3).data) for s in (kept, complete)]
    assert training == [3151, 825]
