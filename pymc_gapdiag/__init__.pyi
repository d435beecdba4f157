from .bounding import mixing_bounds as mixing_bounds
from .bounding import ucpi as ucpi
from .oracles.base import Oracle as Oracle
from .oracles.function import from_function as from_function
from .oracles.matrix import from_matrix as from_matrix
from .oracles.path import from_path as from_path
from .checking import check_mixing as check_mixing
from .checking import from_pymc as from_pymc
