"""Fit each model to simulated example data, and print its summary and verdict."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from bayes_edu import models
from bayes_edu.errors import DataError, one_of


def main() -> None:
    """Run the examples that the command line names, or all of them."""
    names = [module.name for module in pkgutil.iter_modules(models.__path__)]
    parser = argparse.ArgumentParser("python -m bayes_edu", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write an HTML report of each here")
    arguments = parser.parse_args()
    try:
        chosen = [one_of("model", name, names) for name in arguments.models or names]
        if arguments.out:
            arguments.out.mkdir(parents=True, exist_ok=True)
    except (DataError, OSError) as error:
        parser.error(str(error))
    for name in chosen:
        model = importlib.import_module(f"{models.__name__}.{name}.example").example()
        print(f"\n=== {model.title}, on simulated data ===\n{model.data_summary}", flush=True)
        fit = model.fit(random_seed=1)
        print(repr(fit.summary()), flush=True)
        if arguments.out:
            fit.report(report := arguments.out / f"{name}.html")
            print(f"Wrote {report}")


if __name__ == "__main__":
    main()
