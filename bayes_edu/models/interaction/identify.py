"""From the graph's raw draws to quantities that mean the same in every draw."""

from itertools import combinations

import numpy as np
import xarray as xr

from bayes_edu.errors import DataError
from bayes_edu.inference.draws import SAMPLE, pooled
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.data.people import People

_REFERENCE_DRAWS = 100


def factor_scales(draws: xr.Dataset) -> np.ndarray:
    """Return the scales as (chain, draw, slot), with zeros for the factors out of use."""
    if "factor_scale" not in draws:
        return np.zeros((*draws["intercept"].shape, 0))
    scales = draws["factor_scale"].to_numpy()
    if "rank" not in draws:
        return scales
    return scales * (np.arange(scales.shape[-1]) < draws["rank"].to_numpy()[..., None])


def factor_draws(joint: xr.Dataset, role: str) -> np.ndarray:
    """Return one side's aligned factors as (draw, person, factor)."""
    if "student_factors" not in joint:
        raise DataError("A fit of rank 0 has no factors.")
    return pooled(joint[f"{role}_factors"])


def _factor_moments(people: People, draws: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the factors' population mean and covariance."""
    weights = draws[f"{people.role}_weights"].to_numpy()
    slopes, spread = weights[..., 1:], people.variables.T @ people.variables / len(people)
    return weights[..., 0], np.eye(weights.shape[-2]) + slopes @ spread @ slopes.mT


def _paths(draws: xr.Dataset) -> np.ndarray:
    """Return what a size of 1 on each trend adds for each feature, as (..., trend, feature)."""
    return draws["trend_scale"].to_numpy()[..., None] * draws["trend_shape"].to_numpy()


def rate_weights(book: Gradebook, draws: xr.Dataset) -> np.ndarray:
    """Return what a size of 1 on each trend adds to the rate along each term, in its own units."""
    terms = book.growth.terms
    return _paths(draws)[..., 1 : 1 + terms.size] / book.design.scale[terms]


def covariate_scales(book: Gradebook) -> np.ndarray:
    """Return the SD of each covariate in its own units. A curve has none, and keeps an SD of 1."""
    return np.append(book.design.scale, np.ones(len(book.growth.curve_names)))


def population_quantities(book: Gradebook, draws: xr.Dataset) -> xr.Dataset:
    """Return the population's variance components, with the factors' product double-centred.

    What the product contributes to an average student or teacher counts as a main effect, as
    does what a student's trends contribute at the average time.
    """
    student, teacher = (draws[f"{role}_scale"].to_numpy() ** 2 for role in ("student", "teacher"))
    mean, interaction = draws["intercept"].to_numpy(), np.zeros_like(student)
    if book.slots:
        scales = factor_scales(draws)
        (student_mean, student_cov), (teacher_mean, teacher_cov) = (
            _factor_moments(people, draws) for people in (book.students, book.teachers)
        )

        def through(vector: np.ndarray, matrix: np.ndarray) -> np.ndarray:
            return np.vecdot(vector, np.matvec(matrix, vector))

        student = student + through(scales * teacher_mean, student_cov)
        teacher = teacher + through(scales * student_mean, teacher_cov)
        interaction = through(scales, student_cov * teacher_cov)
        mean = mean + np.vecdot(scales * student_mean, teacher_mean)
    result = book.family.reported(draws).assign(noise_sd=draws[book.noise_name])
    if book.groups:
        result["group_sd"] = draws["group_scale"]
    if book.growth.trends:
        paths, features = _paths(draws), book.growth.features(book.covariates)[:, 1:]
        student = student + np.sum(paths[..., 0] ** 2, axis=-1)
        variances = np.vecdot(paths[..., 1:] @ (features.T @ features), paths[..., 1:])
        result["growth_sd"] = (SAMPLE, np.sqrt(variances.sum(axis=-1) / len(features)))
        result["rate_sd"] = ((*SAMPLE, "rate"), np.linalg.norm(rate_weights(book, draws), axis=-2))
        result.coords["rate"] = book.growth.names[: book.growth.terms.size]
    result = result.assign_coords({dim: draws[dim] for dim in SAMPLE}).assign(
        grand_mean=(SAMPLE, mean),
        student_sd=(SAMPLE, np.sqrt(student)),
        teacher_sd=(SAMPLE, np.sqrt(teacher)),
        interaction_sd=(SAMPLE, np.sqrt(interaction)),
    )
    if book.design.names:
        result["coefficients"] = draws["standardized_coefficients"] / covariate_scales(book)
    return result


def _variances(book: Gradebook, posterior: xr.Dataset) -> xr.DataArray:
    """Return the latent variance from each source. Heavy tails count by their bulk."""
    sources = ("student", "teacher", "interaction", "noise")
    variances = {source: posterior[f"{source}_sd"] ** 2 for source in sources}
    if "noise_spread" in posterior:
        variances["noise"] *= np.exp(2 * (posterior["noise_spread"] ** 2).sum("noise_group"))
    if book.design.names:
        slopes = posterior["coefficients"].to_numpy() * covariate_scales(book)
        spread = book.covariates.T @ book.covariates / len(book.covariates)
        variances["covariates"] = variances["noise"].copy(data=np.vecdot(slopes @ spread, slopes))
    if book.growth.trends:
        variances["own growth"] = posterior["growth_sd"] ** 2
    for k, group in enumerate(book.groups):
        variances[f"group: {group.column}"] = posterior["group_sd"].isel(grouping=k, drop=True) ** 2
    return xr.Dataset(variances).to_dataarray("source")


def variance_shares(book: Gradebook, posterior: xr.Dataset) -> xr.Dataset:
    """Return each source's share of the latent variance."""
    parts = _variances(book, posterior)
    return (parts / parts.sum("source")).to_dataset(name="variance_share")


def in_reported_units(book: Gradebook, draws: xr.Dataset) -> xr.Dataset:
    """Put draws for two levels on the scale whose SD is 1, and whose 0 is the threshold."""
    if not book.binary:
        return draws
    unit = np.sqrt(_variances(book, population_quantities(book, draws)).sum("source"))
    sizes = [x for x in map(str, draws) if x.endswith(("_scale", "_coefficients"))]
    levels = draws[["intercept", "fitted"]] - book.family.edges[0]
    return draws.assign(draws[sizes] / unit).assign(levels / unit)


def aligned_people(book: Gradebook, joint: xr.Dataset) -> xr.Dataset:
    """Return each person's main effect, and factors rotated to one reference for all chains.

    Student factors are uncorrelated with unit variance in each draw; teacher factors carry the
    latent units. The reference's axes are in order of the variance that they explain.
    """
    scales = factor_scales(joint)
    ranks = (scales > 0).sum(axis=-1)
    used = min(book.slots, max(1, int(ranks.max())))
    scales = scales[..., :used].astype(np.float32)
    raws = [joint[f"{role}_raw"].to_numpy() for role in ("student", "teacher")]
    factors = [raw[:, :, 1 : used + 1] for raw in raws]
    centres = [values.mean(axis=-1) for values in factors]
    result = xr.Dataset(coords={dim: joint[dim] for dim in (*SAMPLE, "student", "teacher")})
    for side, role in enumerate(("student", "teacher")):
        own_scale = joint[f"{role}_scale"].to_numpy()[..., None]
        weights = np.concatenate([own_scale, scales * centres[1 - side]], axis=-1, dtype=np.float32)
        effects = (weights[..., None, :] @ raws[side][:, :, : used + 1])[..., 0, :]
        if role == "student" and book.growth.trends:
            levels = _paths(joint)[..., 0].astype(np.float32)
            effects += np.vecmat(levels, joint["trend_raw"].to_numpy())
        effects -= effects.mean(axis=-1, keepdims=True)
        result[f"{role}_effect"] = ((*SAMPLE, role), effects)
    if book.groups:
        sds = np.repeat(joint["group_scale"].to_numpy(), np.diff(book.group_starts), axis=-1)
        result["group_effect"] = joint["group_raw"] * sds.astype(np.float32)
    if not used:
        return result

    student_cov = _covariance(factors[0], centres[0])
    root = np.linalg.cholesky(student_cov + 1e-5 * np.eye(used))
    # Rows of these turn raw factors into whitened students, and teachers with the same product.
    to_teachers = root.mT * scales[..., None, :]
    maps = [np.linalg.inv(root), to_teachers]
    kept = max(1, int(np.quantile(ranks, 0.5, method="higher")))
    rotation = _rotations(factors[1], centres[1], to_teachers, ranks, kept)
    for side, people in enumerate((book.students, book.teachers)):
        role, to_aligned = people.role, rotation @ maps[side]
        aligned = _apply(to_aligned, factors[side], centres[side])
        result[f"{role}_factors"] = ((*SAMPLE, role, "factor"), aligned.mT)
        if people.design.names:
            dims = (*SAMPLE, f"{role}_variable", "factor")
            result[f"{role}_association"] = (dims, _association(people, joint, to_aligned))
            result.coords[f"{role}_variable"] = people.design.names
    return result.assign_coords(factor=np.arange(1, kept + 1))


def _association(people: People, draws: xr.Dataset, to_aligned: np.ndarray) -> np.ndarray:
    """Return the population correlation of each outside variable with each aligned factor."""
    used = to_aligned.shape[-1]
    slopes = to_aligned @ draws[f"{people.role}_weights"].to_numpy()[..., :used, 1:]
    covariance = _factor_moments(people, draws)[1][..., :used, :used]
    variance = np.vecdot(to_aligned @ covariance, to_aligned)[..., None, :]
    among_known = people.variables.T @ people.variables / people.known.sum(axis=0)[:, None]
    # A draw may use fewer factors than are reported; the rest correlate with nothing.
    return np.where(variance > 1e-12 * variance.max(), among_known @ slopes.mT, 0) / np.sqrt(
        variance + 1e-300
    )


def _covariance(values: np.ndarray, centre: np.ndarray) -> np.ndarray:
    # With a few factors, dot products are faster than BLAS's product of matrices.
    second = np.vecdot(values[..., None, :], values[..., None, :, :]).astype(float)
    second /= values.shape[-1]
    return second - centre[..., :, None] * centre[..., None, :]


def _apply(matrix: np.ndarray, values: np.ndarray, centre: np.ndarray) -> np.ndarray:
    matrix = matrix.astype(values.dtype)
    mapped = matrix @ values
    mapped -= matrix @ centre[..., None]
    return mapped


def _nearest_orthogonal(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _rotations(
    teachers: np.ndarray, centre: np.ndarray, maps: np.ndarray, ranks: np.ndarray, kept: int
) -> np.ndarray:
    """Return each draw's Procrustes rotation onto the mean of the aligned teacher factors."""
    some = np.s_[:, :: max(1, ranks.size // _REFERENCE_DRAWS)]
    sample = np.concatenate(_apply(maps[some], teachers[some], centre[some]))
    reference = np.linalg.svd(sample[ranks[some].argmax()], full_matrices=False)[2][:kept]
    for _ in range(10):
        reference = (_nearest_orthogonal(reference @ sample.mT) @ sample).mean(axis=0)
    _, size, axes = np.linalg.svd(reference, full_matrices=False)
    reference = (size * np.sign(np.sum(axes**3, axis=1)))[:, None] * axes
    # The reference is centred, so the raw factors need not be.
    return _nearest_orthogonal((reference @ teachers.mT) @ maps.mT)


def varimax(loadings: np.ndarray) -> np.ndarray:
    """Return the rotation that maximizes the variance of squared loadings (Kaiser 1958)."""
    rotation = np.eye(loadings.shape[1])
    for _ in range(500):
        previous = rotation.copy()
        for pair in map(list, combinations(range(len(rotation)), 2)):
            squared = (loadings @ rotation[:, pair] @ [1, 1j]) ** 2
            angle = np.angle(np.sum((squared - squared.mean()) ** 2)) / 4
            cos, sin = np.cos(angle), np.sin(angle)
            rotation[:, pair] = rotation[:, pair] @ [[cos, -sin], [sin, cos]]
        if np.allclose(rotation, previous, rtol=0, atol=1e-9):
            break
    return rotation
