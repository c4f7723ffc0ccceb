"""Two published ways to learn kernel weights, written plainly on scikit-learn's SVC.

Each takes a stack of Gram matrices and labels of ±1, stops at the same relative duality gap as
distsel, and returns the weights, the fitted SVC and the number of SVM solves.
"""

import numpy as np
from sklearn.svm import SVC

WIDTHS = (0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20)
GOLDEN = (np.sqrt(5) - 1) / 2


def paper_grams(A, B):
    """The SimpleMKL bank between two sets of standardised rows, before normalisation."""
    grams = np.empty((13 * (A.shape[1] + 1), len(A), len(B)))
    for j, own in enumerate(np.split(grams, A.shape[1] + 1)):
        a, b = (A, B) if j == 0 else (A[:, j - 1 : j], B[:, j - 1 : j])
        inner = np.dot(a, b.T)
        distances = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * inner
        for gram, width in zip(own, WIDTHS, strict=False):
            np.exp(distances * (-0.5 / width**2), out=gram)
        own[10] = inner
        own[11] = (inner + 1) ** 2
        own[12] = own[11] * (inner + 1)
    return grams


class Problem:
    def __init__(self, grams, y, C):
        self.grams, self.y, self.C, self.n_solves = grams, y, C, 0

    def combine(self, weights):
        return np.tensordot(weights, self.grams, 1)

    def solve(self, gram):
        """The objective, β and the SVC."""
        self.n_solves += 1
        svc = SVC(kernel="precomputed", C=self.C).fit(gram, self.y)
        beta = np.zeros(len(self.y))
        beta[svc.support_] = svc.dual_coef_[0]
        return np.abs(beta).sum() - beta @ gram @ beta / 2, beta, svc

    def norms(self, beta):
        return (self.grams.reshape(-1, len(beta)) @ beta).reshape(-1, len(beta)) @ beta


def closed_form(grams, y, C, tol=0.01, max_rounds=2000):
    """The update d ∝ d √q."""
    problem, weights = Problem(grams, y, C), np.full(len(grams), 1 / len(grams))
    for _ in range(max_rounds):
        objective, beta, svc = problem.solve(problem.combine(weights))
        norms = problem.norms(beta)
        if norms.max() - weights @ norms <= 2 * tol * objective:
            return weights, svc, problem.n_solves
        weights = weights * np.sqrt(np.maximum(norms, 0))
        weights /= weights.sum()
    raise RuntimeError("The closed-form update did not reach the gap.")


def reduced_gradient(grams, y, C, tol=0.01, max_rounds=2000):
    """SimpleMKL: follow the reduced gradient from bound to bound, then search the last stretch.

    The combined kernel moves along with the weights, so no step sums the whole bank again.
    """
    problem, weights = Problem(grams, y, C), np.full(len(grams), 1 / len(grams))
    gram = problem.combine(weights)
    objective, beta, svc = problem.solve(gram)
    for _ in range(max_rounds):
        norms = problem.norms(beta)
        if norms.max() - weights @ norms <= 2 * tol * objective:
            return weights, svc, problem.n_solves
        pivot = weights.argmax()
        direction = norms - norms[pivot]
        direction[(weights <= 0) & (direction < 0)] = 0
        direction[pivot] = -direction.sum()
        change = problem.combine(direction)
        while (falling := np.flatnonzero(direction < 0)).size:
            reach = -weights[falling] / direction[falling]
            step, blocked = reach.min(), falling[reach.argmin()]
            trial = problem.solve(gram + step * change)
            if trial[0] > objective * (1 + 1e-9):
                step, trial = _golden_section(problem, gram, change, step, objective)
                blocked = None
            weights, gram = np.maximum(weights + step * direction, 0), gram + step * change
            objective, beta, svc = trial
            if blocked is None:
                break
            weights[blocked] = 0
            if blocked == pivot:
                break
            change += direction[blocked] * (grams[pivot] - grams[blocked])
            direction[pivot] += direction[blocked]
            direction[blocked] = 0
    raise RuntimeError("The reduced gradient did not reach the gap.")


def _golden_section(problem, gram, change, longest, objective, precision=0.1):
    """A step to a tenth of the range, or finer until one lowers the objective."""
    low, high = 0.0, longest
    steps = [high - GOLDEN * high, GOLDEN * high]
    trials = [problem.solve(gram + step * change) for step in steps]
    while True:
        best = int(trials[1][0] < trials[0][0])
        narrow = high - low < precision * longest
        if (narrow and trials[best][0] < objective) or high - low < 1e-4 * longest:
            return steps[best], trials[best]
        low, high = (steps[0], high) if best else (low, steps[1])
        step = low + GOLDEN * (high - low) if best else high - GOLDEN * (high - low)
        trial = problem.solve(gram + step * change)
        steps = [steps[1], step] if best else [step, steps[0]]
        trials = [trials[1], trial] if best else [trial, trials[0]]
