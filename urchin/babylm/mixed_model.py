"""The maximised likelihood of a linear mixed model with uncorrelated random intercepts and slopes.

For reader r, y_r = X_r beta + X_r b_r + noise, where b_r has independent parts of variance sigma^2 lambda. So y_r has
covariance sigma^2 V_r with V_r = I + X_r diag(lambda) X_r'. Given lambda, beta and sigma have closed forms, and by
Woodbury's identity those need only each reader's Gram matrix. The search is over lambda alone.
"""

import numpy as np
import scipy.optimize
from jaxtyping import Float, Integer


def log_likelihood(
    predictors: Float[np.ndarray, "rows k"], response: Float[np.ndarray, " rows"], readers: Integer[np.ndarray, " rows"]
) -> float:
    """The maximum, in nats. Give standardised predictors: the slopes vary about their zero. An intercept is added."""
    columns = np.column_stack([np.ones(len(response)), predictors, response - response.mean()])
    grams = np.stack([part.T @ part for part in (columns[readers == reader] for reader in np.unique(readers))])
    rows, effects = len(response), columns.shape[1] - 1
    scale = len(grams) / rows  # makes the search's variables about 1

    def deviance(ratios: np.ndarray) -> tuple[float, np.ndarray]:
        shrunk = (scale * ratios)[:, None] * grams[:, :-1]
        inner = np.eye(effects) + shrunk[..., :-1]
        whitened = grams - grams[..., :-1] @ np.linalg.solve(inner, shrunk)  # [X y]' V^-1 [X y]
        total = whitened.sum(0)
        residual = np.append(-np.linalg.lstsq(total[:-1, :-1], total[:-1, -1])[0], 1)
        variance = residual @ total @ residual / rows
        slope = np.diag(total)[:-1] - np.square(whitened[:, :-1] @ residual).sum(0) / variance
        return np.linalg.slogdet(inner)[1].sum() + rows * (1 + np.log(2 * np.pi * variance)), scale * slope

    fit = scipy.optimize.minimize(deviance, np.ones(effects), jac=True, bounds=[(0, None)] * effects, tol=1e-13)
    return -float(fit.fun) / 2
