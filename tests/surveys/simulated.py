"""Simulated files with each programme's names and columns, for tests and the manual's examples."""

import numpy as np
import pandas as pd
import pyreadstat
from scipy.linalg import hadamard

AGREEMENT = {1: "Agree a lot", 2: "Agree a little", 3: "Disagree", 9: "Omitted or invalid"}
PISA_REPLICATES = [f"W_FSTURWT{number}" for number in range(1, 81)]


def students(scores, questions, schools=30, size=12, mean=520, seed=0):
    """Schools in pairs, with unequal weights. The first question predicts the scores."""
    rng, ids = np.random.default_rng(seed), np.arange(schools * size)
    school = ids // size
    frame = pd.DataFrame({"IDSTUD": ids, "IDSCHOOL": school, "IDCLASS": ids // (size // 2)})
    frame = frame.assign(JKZONE=school // 2 + 1, JKREP=school % 2, IDCNTRY=seed + 1)
    frame["TOTWGT"] = (seed + 1) * rng.uniform(20, 40, schools)[school]
    frame[questions] = rng.integers(1, 4, (len(ids), len(questions)))
    ability = mean - 40 * (frame[questions[0]] - 2) + rng.normal(0, 25, schools)[school]
    ability += rng.normal(0, 60, len(ids))
    frame[scores] = ability.to_numpy()[:, None] + rng.normal(0, 20, (len(ids), len(scores)))
    return frame


def save(frame, path, labels=None, answers=None, declare=True):
    path.parent.mkdir(exist_ok=True)
    rated = [name for name in frame if set(frame[name]) - {9} == {1, 2, 3} and "ID" not in name]
    pyreadstat.write_sav(
        frame,
        path,
        column_labels={name: f"Simulated {name}" for name in frame} | (labels or {}),
        variable_value_labels=dict.fromkeys(rated, AGREEMENT) | (answers or {}),
        missing_ranges={name: [9] for name in rated if declare},
    )


def iea_files(folder, ending, scale="ASMMAT", share="MATWGT", first_id=0, **options):
    """Write the students, links and teachers of TIMSS or PIRLS, and return the students."""
    scores = [f"{scale}0{value}" for value in range(1, 6)]
    frame = students(scores, ["ASBG03", "ASBG04", "ASBE01A", "ASBE02A"], **options)
    frame = frame.assign(ITSEX=frame["IDSTUD"] % 2 + 1, ASDRLOWP=frame[scores[0]] // 400)
    frame["IDSTUD"] += first_id
    links = frame[["IDCNTRY", "IDSTUD"]].assign(IDTEACH=frame["IDCLASS"], IDLINK=1)
    teachers = links.drop(columns="IDSTUD").drop_duplicates()
    save(frame, folder / f"asg{ending}.sav")
    save(links.assign(**{share: frame["TOTWGT"]}), folder / f"ast{ending}.sav")
    save(teachers.assign(ATBG01=teachers["IDTEACH"] % 7), folder / f"atg{ending}.sav")
    return frame


def icils_files(folder, country, **options):
    scores = [f"PV{value}{scale}" for scale in ("CIL", "CT") for value in range(1, 6)]
    frame = students(scores, ["IS3G03", "S_GENEFF", "C2G01Z_S", "S_P1ISCO"], **options)
    factors = {
        f"SRWGT{zone:02}": np.where(frame["JKZONE"] == zone, 2 * frame["JKREP"], 1)
        for zone in range(1, 76)
    }
    frame = frame.join(pd.DataFrame(factors).mul(frame["TOTWGT"], axis=0))
    frame = frame.rename(columns={"TOTWGT": "TOTWGTS", "JKZONE": "JKZONES", "JKREP": "JKREPS"})
    schools = frame[["IDCNTRY", "IDSCHOOL"]].drop_duplicates()
    save(frame, folder / f"BSG{country}I3.sav")
    save(schools.assign(P_NUMSTD=schools["IDSCHOOL"] + 200), folder / f"BCG{country}I3.sav")
    return frame


def pisa_students(countries=("TUR", "KOR", "FIN"), **options):
    """Return a student file as from 2015, but with IDs that restart in each country."""
    scores = [f"PV{value}{scale}" for scale in ("MATH", "READ") for value in range(1, 11)]
    questions = ["ST013Q01TA", "ESCS", "ST163Q02HA", "PISADIFF", "EFFORT1", "BOOKID", "CM033Q01S"]
    parts = []
    for seed, country in enumerate(countries):
        frame = students(scores, questions, mean=450 + 30 * seed, seed=seed, **options)
        signs = hadamard(16)[frame["JKZONE"] % 16] * (2 * frame[["JKREP"]].to_numpy() - 1)
        weights = frame[["TOTWGT"]].to_numpy() * (1 + np.tile(signs, 5) / 2)
        frame = frame.join(pd.DataFrame(weights, columns=PISA_REPLICATES))
        parts.append(frame.assign(CNT=country, CYC="07MS", ST004D01T=frame["IDSTUD"] % 2 + 1))
    names = {"IDSCHOOL": "CNTSCHID", "IDSTUD": "CNTSTUID", "TOTWGT": "W_FSTUWT"}
    frame = pd.concat(parts, ignore_index=True).rename(columns=names)
    return frame.drop(columns=["IDCLASS", "IDCNTRY", "JKZONE", "JKREP"])


def write_manual_files(folder):
    """Write the files that the examples in docs/timss.md read."""
    for seed, country in enumerate(("kor", "jpn")):
        iea_files(folder / "TIMSS2011", f"{country}m5", mean=600, seed=seed)
    iea_files(folder / "PIRLS2016", "norr4", "ASRREA", "TCHWGT")
    for seed, country in enumerate(("KOR", "DNK")):
        icils_files(folder / "ICILS2023", country, seed=seed)
    save(pisa_students(), folder / "CY07_MSU_STU_QQQ.sav")
    own = pisa_students(["TUR"]).rename(columns={"W_FSTUWT": "weight", "CNTSCHID": "school"})
    own = own.rename(columns=lambda x: x.replace("W_FSTURWT", "rep").replace("READ", "").lower())
    own.filter(regex=r"^(pv[1-5]|weight|rep\d+|school|escs)$").to_csv(
        folder / "assessment.csv", index=False
    )
