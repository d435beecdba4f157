"""From data to the oracle that suits the size of their space."""

from numpy.typing import ArrayLike

from .labels import Numbering
from .listed import ListedSampler
from .model import Settings
from .rows import MixtureSampler, RowSampler


def mixture_gibbs(
    data: ArrayLike, k: int, *, alpha: float, sigma: float, sigma0: float, projected: bool = True
) -> MixtureSampler:
    """Oracle for the collapsed Gibbs sampler of a Dirichlet-Gaussian mixture.

    A step picks a point at random and draws its cluster given all the others. A draw is n steps.

    Parameters
    ----------
    data : array_like or DataFrame
        The points, with shape (n,) or (n, d).
    k : int
        The number of components. It may exceed n.
    alpha : float
        The weights are Dirichlet, with this concentration for each component.
    sigma : float
        The standard deviation of a component, along each axis.
    sigma0 : float
        The standard deviation of the components' means about the origin.
    projected : bool
        States are partitions of the points. Otherwise they are labellings, and relabelling the
        clusters gives another state.

    Returns
    -------
    Oracle

    Examples
    --------
    >>> import pymc_gapdiag as gd
    >>> gd.mixture_gibbs([-1.0, -0.8, 0.9, 1.2], 2, alpha=1, sigma=1, sigma0=2).n_states
    8
    """
    on_rows = RowSampler(Settings.checked(data, k, alpha, sigma, sigma0, projected))
    numbering = Numbering.of(on_rows.mixture)
    return on_rows if numbering is None else ListedSampler(on_rows, numbering)
