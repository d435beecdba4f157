import doctest
import inspect

import pytest

import pymc_gapdiag as gd

WITH_EXAMPLES = [name for name in gd.__all__ if ">>>" in inspect.getdoc(getattr(gd, name))]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
@pytest.mark.slow
def test_the_examples_give_what_they_show(name):
    (example,) = doctest.DocTestFinder().find(getattr(gd, name), globs={})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0
