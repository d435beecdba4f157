import json
import subprocess
import sys

import pytest

from pymc_gapdiag.api.cli import main

COINS = """
import atexit, os
import pymc as pm
print("noise")
os.write(1, b"more noise")
{extra}
with pm.Model() as {name}:
    coins = pm.Bernoulli("coins", 0.5, shape=2)
    {step}
"""
LOCKSTEP = "step = pm.CategoricalGibbsMetropolis([coins])"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "argv", sys.argv[:])
    monkeypatch.setattr("atexit.register", lambda *_: None)

    def write(text=None, step="", name="model", extra=""):
        (path := tmp_path / "my model.py").write_text(
            text or COINS.format(step=step, name=name, extra=extra)
        )
        return str(path)

    return write


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("trace = pm.sample(20, tune=0, chains=1, progressbar=False)", "`idata = trace`"),
        ("mine = [pm.CategoricalGibbsMetropolis([coins])]", "`step = mine`"),
    ],
)
def test_a_run_or_step_under_another_name_is_not_passed_over(write, capsys, line, advice):
    assert main(["check", write(step=line)]) == 2
    assert advice in capsys.readouterr().err
    without = write(step=line, extra="idata = step = None")
    assert main(["check", without, "--cores", "1", "--seed", "1"]) == 0


@pytest.mark.slow
def test_stdout_holds_strict_json_alone(write):
    path = write(step=LOCKSTEP, extra='atexit.register(print, "last words")')
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pymc_gapdiag",
            "check",
            path,
            "--json",
            "--seed",
            "1",
            "--cores",
            "1",
        ],
        capture_output=True,
        text=True,
    )
    report = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (done.returncode, report["verdict"], report["t_rel_upper"]) == (1, "torpid", None)
    assert "noise" in done.stderr


@pytest.mark.parametrize(
    ("step", "options", "code"),
    [
        ("", [], 0),
        (LOCKSTEP, ["--allow", "slow", "torpid"], 0),
        ("", ["--min-ess", "1e6"], 1),
        ("idata = pm.sample(300, step=pm.Metropolis(), cores=1, progressbar=False)", [], 2),
        ("step = type('Own', (pm.BinaryGibbsMetropolis,), {})([coins])", ["--budget", "20"], 3),
        (
            "step = type('Own', (pm.BinaryGibbsMetropolis,), {'step': lambda *_: 1 / 0})([coins])",
            [],
            4,
        ),
    ],
)
@pytest.mark.slow
def test_exit_codes(write, step, options, code):
    assert (
        main(
            [
                "check",
                write(step=step, name="other") + ":other",
                "--seed",
                "1",
                "--cores",
                "1",
                "--draws",
                "300",
                *options,
            ]
        )
        == code
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1", "no model named 'model'"),
        ("model = 3", "must be a pymc.Model"),
        ("\n1 / 0", "ZeroDivisionError at line 2"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_bad_file_gets_code_two_and_the_cause(write, capsys, text, cause):
    assert main(["check", write(text)]) == 2
    assert cause in capsys.readouterr().err


def test_a_missing_file(capsys):
    assert main(["check", "absent.py", "--json"]) == 2
    assert "no file absent.py" in json.loads(capsys.readouterr().out)["error"]


def test_what_needs_no_pymc_does_not_import_it():
    program = """
import sys
import pymc_gapdiag as gd, pymc_gapdiag.api.cli
pymc_gapdiag.api.cli.parser().format_help()
assert "numpy" not in sys.modules
oracles = [
    gd.from_matrix([[0.5, 0.5], [0.5, 0.5]]),
    gd.from_function(lambda x, rng: rng.integers(2), 2, reversible=True),
    gd.from_path([0, 1, 1, 0] * 9, 2, logp=[0, 0]),
    gd.mixture_gibbs([0.0, 1.0, 2.0], 2, alpha=1, sigma=1, sigma0=1),
]
for oracle in oracles:
    result = gd.mixing_bounds(oracle, budget=2000, progressbar=False)
    gd.assert_mixing(result, allow=["inconclusive", "slow"])
assert not {"pymc", "pytensor"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
