"""The ``gapdiag`` command's arguments. Nothing heavy is imported until they are parsed."""

import argparse
from collections.abc import Sequence

_EXIT_CODES = "exit codes: 0 passes, 1 fails, 2 bad input, 3 inconclusive, 4 a crash"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="gapdiag", description="Check that a PyMC sampler mixes.", epilog=_EXIT_CODES
    )
    commands = top.add_subparsers(dest="command", required=True)
    check = commands.add_parser(
        "check",
        help="check the model in a Python file, or gate a stored result",
        description=(
            "Run a Python file and check its model. Its `step` and `idata` are used if it defines"
            " them. Or gate the result that is stored in a netCDF file or a zarr folder."
        ),
        epilog=_EXIT_CODES,
    )
    check.add_argument(
        "target",
        metavar="FILE.py[:NAME] | RUN.nc",
        help="NAME is the model's variable (default: model)",
    )
    check.add_argument(
        "--idata", metavar="RUN.nc", help="a stored run of the model to check, netCDF or zarr"
    )
    check.add_argument(
        "--json", action="store_true", help="write one JSON object, and nothing else, to stdout"
    )
    check.add_argument(
        "--allow",
        nargs="+",
        action="extend",
        default=[],
        metavar="VERDICT",
        help="accept these verdicts too; give the file before this option",
    )
    check.add_argument(
        "--strict", action="store_true", help="accept rapid alone, and not no_trap_found"
    )
    check.add_argument(
        "--exchangeable",
        nargs="+",
        metavar="NAME",
        help="a mixture's labels and the parameters permuted with them",
    )
    check.add_argument(
        "--var-names", nargs="+", metavar="NAME", help="judge these quantities alone"
    )
    check.add_argument(
        "--group",
        choices=["posterior", "log_likelihood"],
        help="log_likelihood judges that alone, so that symmetries are harmless",
    )
    check.add_argument(
        "--draws", type=int, help="draws per chain to judge (default: those of idata, or 1000)"
    )
    check.add_argument("--chains", type=int, help="chains to judge (default: those of idata, or 4)")
    check.add_argument("--min-ess", type=float, help="the ESS to reach (default: 100 per chain)")
    check.add_argument("--budget", type=float, help="transitions to spend")
    check.add_argument("--max-time", type=float, metavar="SECONDS", help="time limit of the check")
    check.add_argument("--delta", type=float, help="the chance of a wrong bound (default: 0.01)")
    check.add_argument("--cores", type=int, help="cores to use (default: all, up to 4)")
    check.add_argument("--seed", type=int, help="seed of the random numbers")
    demo = commands.add_parser("demo", help="sample and check a model of the bundled diabetes data")
    demo.add_argument("--seed", type=int, default=1, help="seed of the random numbers (default: 1)")
    return top


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    from . import commands

    return (
        commands.check(arguments) if arguments.command == "check" else commands.demo(arguments.seed)
    )
