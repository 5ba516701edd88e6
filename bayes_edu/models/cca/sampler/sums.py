"""From the forms that are kept one by one to the sums that the parameters need."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.matrices import add
from bayes_edu.models.cca.sampler.state import Sums


@kernel
def sincere_rows(matrix: np.ndarray, sincere: np.ndarray) -> np.ndarray:
    """Return a copy of the sincere forms' rows."""
    result, row = np.empty(matrix.shape), 0
    for form in range(sincere.size):
        if sincere[form]:
            for j in range(matrix.shape[1]):
                result[row, j] = matrix[form, j]
            row += 1
    return result[:row]


@kernel
def put_back(matrix: np.ndarray, rows: np.ndarray, sincere: np.ndarray) -> None:
    """Reverse ``sincere_rows``."""
    row = 0
    for form in range(sincere.size):
        if sincere[form]:
            for j in range(matrix.shape[1]):
                matrix[form, j] = rows[row, j]
            row += 1


@kernel
def with_latent(
    fixed: Sums, design: np.ndarray, group: np.ndarray, latent: np.ndarray, sincere: np.ndarray
) -> Sums:
    """Add the latent answers, which are those of the sincere forms alone, to the fixed sums."""
    products, cross, gram = fixed.products.copy(), fixed.term_products.copy(), fixed.gram
    sizes, totals = fixed.group_sizes.copy(), fixed.group_totals.copy()
    terms = fixed.group_terms.copy()
    if latent.shape[0] < sincere.size:  # only if they are ordinal, and then no form is summed
        design = sincere_rows(design, sincere)
        gram = design.T @ design
    add(products, 1.0, latent.T @ latent)
    add(cross, 1.0, design.T @ latent)
    row = 0
    for form in range(group.size):
        if sincere[form]:
            sizes[group[form]] += 1
            for j in range(latent.shape[1]):
                totals[group[form], j] += latent[row, j]
            for term in range(design.shape[1]):
                terms[group[form], term] += design[row, term]
            row += 1
    return Sums(fixed.forms + latent.shape[0], products, cross, gram, sizes, totals, terms)
