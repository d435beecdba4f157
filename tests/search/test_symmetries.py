"""Symmetries that are declared harmless, and the traps that must still be found behind them."""

import functools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_gapdiag as gd
from pymc_gapdiag.results.verdicts import PASSING
from tests import running
from tests.running import run_of, sample

# Without the coupling, which takes most of a check's time.
check = functools.partial(running.check, method="restarts")

LOADINGS = np.array([2.0, 1.5, 1.0])
COVARIANCE = np.outer(LOADINGS, LOADINGS) + np.eye(3)
POINTS = np.random.default_rng(1).multivariate_normal(np.zeros(3), COVARIANCE, 80)


def mirror():
    with pm.Model() as model:
        loadings = pm.Normal("loadings", 0, 3, shape=3)
        covariance = pm.Deterministic("covariance", pt.outer(loadings, loadings) + np.eye(3))
        pm.MvNormal("y", np.zeros(3), covariance, observed=POINTS)
    return model, None


def mirrored_run(signs):
    model = mirror()[0]
    starts = [{"loadings": sign * LOADINGS} for sign in signs]
    return model, None, sample(model, chains=2, tune=200, draws=500, **from_(starts))


def from_(starts):
    return {"initvals": starts, "init": "adapt_diag"}


def wells(centres, weights):
    """A start in the first. Only the last coordinate tells the wells' kinds apart."""
    with pm.Model() as model:
        x = pm.Normal("x", 0, 20, shape=2, initval=np.array(centres[0], float))
        pm.Deterministic("last", x[1])
        logs = [np.log(w) - ((x - c) ** 2).sum() / 2 for c, w in zip(centres, weights, strict=True)]
        pm.Potential("wells", pt.logsumexp(pt.stack(logs)) + (x**2).sum() / 800)
    return model, None, sample(model, chains=2, tune=200, init="adapt_diag")


@pytest.mark.parametrize("signs", [(1, 1), (1, -1)])
@pytest.mark.slow
def test_a_mirror_fails_with_a_keyword_that_then_passes(signs):
    run = mirrored_run(signs)
    result = check(*run)
    assert result.verdict == "torpid"
    assert 'pass group="log_likelihood"' in result.reason.item()
    result = check(*run, group="log_likelihood")
    assert result.verdict == "no_trap_found"
    assert "merged the region around loadings[0] =" in result.reason.item()
    result = check(*run, var_names=["covariance"])
    assert result.verdict == "no_trap_found"
    assert gd.regions(result)["mass"].tolist() == [1]
    assert check(*run, var_names=["loadings"]).verdict == "torpid"


def test_the_judged_quantities_have_their_true_values():
    model, rows = mirror()[0], np.array([LOADINGS, -LOADINGS])
    expected = stats.multivariate_normal(cov=COVARIANCE).logpdf(POINTS)
    found = gd.from_pymc(model, group="log_likelihood").features(rows)
    assert found == pytest.approx(np.array([expected, expected]))
    oracle = gd.from_pymc(model, var_names=["covariance", "loadings"])
    values = dict(zip(oracle.feature_names, oracle.features(rows)[1], strict=True))
    assert (values["covariance[0, 1]"], values["loadings[1]"]) == pytest.approx((3, -1.5))


def test_a_trap_behind_a_mirror_is_weighed_copy_for_copy():
    run = wells([(-12, 0), (12, 0), (-12, 15), (12, 15)], [1, 1, 3, 3])
    result = check(*run, var_names=["last"])
    assert result.verdict == "torpid"
    table = gd.regions(result)
    assert table["mass"].tolist() == pytest.approx([0.75, 0.25], abs=0.05)
    assert table["last"].tolist() == pytest.approx([15, 0], abs=3)


@pytest.mark.parametrize(
    ("centres", "weights", "passes"),
    [
        pytest.param([(-12, 0), (12, 0)], [1, 1000], True, id="a heavier copy"),
        pytest.param([(-12, 0), (12, 0.7)], [1, 1], False, id="a shift within the spread"),
        pytest.param([(0, 0), (0, 15), (25, 15)], [1, 1e-6, 1], False, id="a light copy of a trap"),
    ],
)
def test_regions_are_one_only_if_they_agree(centres, weights, passes):
    result = check(*wells(centres, weights), var_names=["last"])
    assert result.verdict == ("no_trap_found" if passes else "torpid")


def aligned():
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", 0.5, shape=6)
        coin = pm.Bernoulli("coin", 0.3)
        pm.Deterministic("face", 2 * coin)
        pm.Potential("pull", 5.0 * (bits.sum() - 3) ** 2)
    return model, None


def test_frozen_bits_are_harmless_to_a_coin_beside_them():
    run = run_of(aligned, chains=2)
    result = check(*run, var_names=["face"], method="auto")
    assert result.verdict == "no_trap_found"
    # Of the coin alone: the bits never forget.
    assert result.t_rel_bulk_upper < 20
    assert check(*run, var_names=["bits"]).verdict == "torpid"


def hidden_markov():
    """Sixty sequences of two steps, with the states summed out."""
    rng = np.random.default_rng(1)
    first = rng.integers(2, size=60)
    second = np.where(rng.random(60) < np.array([0.1, 0.4])[first], 1 - first, first)
    points = rng.normal(6 * np.array([first, second]) - 3)
    with pm.Model() as model:
        means, table = pm.Normal("mu", 0, 5, shape=2), pm.Dirichlet("P", np.ones((2, 2)))
        emitted = -((points[..., None] - means) ** 2) / 2
        paths = emitted[0][:, :, None] + pt.log(table) + emitted[1][:, None, :]
        pm.Potential("sequences", pt.logsumexp(paths, axis=(1, 2)).sum())
    return model, None


def test_an_incomplete_list_leaves_the_two_labellings_equally_heavy():
    rng = np.random.default_rng(0)
    seen = np.r_[rng.normal(0, 1, 70), rng.normal(6, 1, 30)]
    with pm.Model() as model:
        means = pm.Normal("means", 3, 5, shape=2)
        pm.NormalMixture("y", pm.Dirichlet("w", [2, 2]), means, 1, observed=seen)
    starts = [{"means": np.array(each)} for each in ([0.0, 6], [6.0, 0])]
    idata = sample(model, chains=2, draws=500, initvals=starts, init="adapt_diag")
    result = check(model, None, idata, exchangeable=["means"])
    assert gd.regions(result)["mass"][:2].tolist() == pytest.approx([0.5, 0.5], abs=0.05)
    with pytest.raises(TypeError, match="exchangeable must be a list"):
        check(model, None, idata, exchangeable=True)
    with pytest.raises(gd.MixingError, match="torpid"):
        gd.assert_mixing(idata["posterior"])


def test_a_hidden_markov_model_passes_with_the_advised_names():
    starts = from_([{"mu": np.array([-3.0, 3])}, {"mu": np.array([3.0, -3])}])
    model = hidden_markov()[0]
    idata = sample(model, chains=2, tune=200, draws=500, **starts)
    assert "exchangeable=['mu', 'P']" in check(model, None, idata).reason.item()
    assert check(model, None, idata, exchangeable=["mu", "P"]).verdict == "no_trap_found"


def test_only_the_axis_of_the_components_is_permuted():
    with pm.Model() as model:
        # By coordinate and then by component, and the coordinates differ.
        pm.Normal("centres", np.array([[0.0], [5.0]]), 1, shape=(2, 2))
    features = gd.from_pymc(model, exchangeable=["centres"]).features(np.array([[2.0, 1, 6, 7]]))
    assert features.tolist() == [[1, 2, 7, 6]]


@pytest.mark.parametrize(
    ("build", "options", "cause"),
    [
        (mirror, {"var_names": ["y"]}, "neither a free variable nor a Deterministic"),
        (mirror, {"var_names": []}, "is empty"),
        (mirror, {"group": "prior"}, "group must be"),
        (mirror, {"group": "log_likelihood", "var_names": ["loadings"]}, "not both"),
        (mirror, {"var_names": ["loadings"], "grid": {"loadings": 4}}, "never listed"),
        (aligned, {"group": "log_likelihood"}, "the Potential pull"),
    ],
)
def test_bad_selections_are_refused(build, options, cause):
    with pytest.raises(ValueError, match=cause):
        gd.from_pymc(build()[0], **options)


@pytest.mark.slow
def test_neighbours_that_trade_their_likelihoods_do_not_hide_a_mode():
    with pm.Model() as model:
        centre = pm.Normal("centre", 0, 3)
        pm.StudentT("y", nu=2, mu=centre, sigma=0.5, observed=np.tile([-2.0, 2.0], 500))
    idata = sample(model, chains=2, tune=200, draws=500, **from_({"centre": 1.8}))
    result = check(model, None, idata, group="log_likelihood")
    assert result.verdict == "torpid"
    assert "exchangeable" not in result.reason.item()


def test_modes_that_differ_only_in_a_correlation_are_not_merged():
    with pm.Model() as model:
        root, first = pm.Normal("root", 0, 3), pm.Normal("first")
        pm.Normal("y", root**2, 0.1, observed=4.0)
        pm.Normal("second", 0.9 * pt.sign(root) * first, 0.436)
    idata = sample(model, chains=2, tune=300, **from_({"root": 2.0}))
    assert check(model, None, idata, var_names=["first", "second"]).verdict.item() not in PASSING
    assert check(model, None, idata, var_names=["second"]).verdict.item() in PASSING
