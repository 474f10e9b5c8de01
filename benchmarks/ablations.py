"""What each method gains over its baseline, on the small trunk, at equal steps.

python -m benchmarks.ablations ShanghaiTech Beijing-BRT-dataset --out runs/ablations

Run it again to resume. Each run has one core; with --jobs 1 it has them all, or the GPU.
"""

import itertools
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import torch
import typer
from pydantic import TypeAdapter
from rich.progress import Progress

from densecount import Counter
from densecount.card import Accuracy
from densecount.files import write_atomically
from densecount.runtimes import usable_cores
from training import datasets
from training.evaluation import evaluate_domains
from training.recipe import Recipe, load_recipe
from training.stages import plan
from training.trainer import Trainer

A, B, BRT = "shanghaitech-a", "shanghaitech-b", "beijing-brt"
Results = dict[str, Accuracy]  # by domain
_RESULTS = TypeAdapter(Results)


class Arm(NamedTuple):
    recipe: str
    changes: dict[str, Any]
    joint: bool = False  # trained on all three sets, and not on A alone


_SQUARED = {"losses": {"squared": 1}}
ARMS = {
    "fixed dilation": Arm("adscnet-small", _SQUARED | {"architecture": {"fixed_dilation": 2}}),
    "squared loss": Arm("adscnet-small", _SQUARED),
    "self-correction": Arm("adscnet-small", {}),
    "pyramid loss": Arm("asnet-small", {"architecture": {}}),
    "attention scaling": Arm("asnet-small", {}),
    "joint training": Arm("dkpnet-small", {"architecture": {}, "variational": None}, joint=True),
    "VA": Arm("dkpnet-small", {"variational": {"weight": 0.1, "clusters": None}}, joint=True),
    "InVA": Arm("dkpnet-small", {}, joint=True),
    "5 % of labels": Arm("gp-small", {"labelled_share": 0.05, "gaussian_process": {"weight": 0}}),
    "Gaussian process": Arm("gp-small", {"labelled_share": 0.05}),
    "Poisson loss": Arm("adscnet-small", {"losses": {"poisson": 1}}),
}
# Method, baseline, test set, and the paper's gain (* recalled, not checked against the paper).
COMPARISONS = [
    ("squared loss", "fixed dilation", A, "a gain, no figure"),
    ("self-correction", "squared loss", A, "6.2 to 8.7 %"),
    ("pyramid loss", "squared loss", A, "about 4 %*"),
    ("attention scaling", "pyramid loss", A, "about 11 %*"),
    ("Poisson loss", "squared loss", A, ""),
    ("Gaussian process", "5 % of labels", A, "about 14 %*"),
    ("VA", "joint training", A, "4.5 %"),
    ("VA", "joint training", B, "18.3 %"),
    ("VA", "joint training", BRT, ""),
    ("InVA", "joint training", A, "5.8 %"),
    ("InVA", "joint training", B, "25.8 %"),
    ("InVA", "joint training", BRT, ""),
]


def recipe_of(arm: Arm, steps: int, seed: int) -> Recipe:
    """The network that counts gets `steps`. Earlier stages train other weights, and come on top."""
    recipe = load_recipe(arm.recipe, steps=steps, seed=seed, validations=1)
    recipe = Recipe.model_validate(recipe.model_dump() | arm.changes)
    spent_before = max((stage.end for stage in plan(recipe)[:-1]), default=0)
    return recipe.model_copy(update={"steps": round(steps / (1 - spent_before))})


def measure(recipe: Recipe, data: list[Path], folder: Path, threads: int) -> Results:
    """The test error of a run's last averaged weights: nothing is chosen on any split."""
    record = folder / "test.json"
    if not record.exists():
        torch.set_num_threads(threads)
        best = Trainer(recipe, data, folder).train(Progress(disable=True))
        results = evaluate_domains(Counter(best), datasets.read(data, "test"))
        write_atomically(record, _RESULTS.dump_json(results))
    return _RESULTS.validate_json(record.read_bytes())


def table(results: dict[str, list[Results]]) -> str:
    """`results` has each arm's runs, seed by seed."""
    lines = [
        "| Method | Baseline | Test set | Baseline's MAE | Method's MAE | Gain (range) | Paper |",
        "|---" * 7 + "|",
    ]
    for method, baseline, domain, paper in COMPARISONS:
        before, after = ([run[domain].mae for run in results[arm]] for arm in (baseline, method))
        gains = [100 * (1 - new / old) for old, new in zip(before, after, strict=True)]
        gain = f"{statistics.mean(gains):+.1f} % ({min(gains):+.1f} to {max(gains):+.1f})"
        errors = (
            ", ".join(f"{mae:.{1 + (mae < 10)}f}" for mae in maes) for maes in (before, after)
        )
        name = "adaptive dilation" if baseline == "fixed dilation" else method
        lines.append(f"| {' | '.join([name, baseline, domain, *errors, gain, paper])} |")
    return "\n".join(lines)


def main(
    shanghaitech: Annotated[Path, typer.Argument(help="The folder with part_A and part_B.")],
    brt: Path,
    out: Annotated[Path, typer.Option()],
    steps: int = 500,
    seeds: int = 2,
    jobs: int = usable_cores(),
) -> None:
    part_a = next(shanghaitech.glob("part_A*"), shanghaitech / "part_A")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context, max_tasks_per_child=1) as pool:
        runs = {
            (name, seed): pool.submit(
                measure,
                recipe_of(arm, steps, seed),
                [shanghaitech, brt] if arm.joint else [part_a],
                out / f"{steps}-steps" / f"{name.replace(' %', '').replace(' ', '-')}-{seed}",
                max(1, usable_cores() // jobs),
            )
            for (name, arm), seed in itertools.product(ARMS.items(), range(seeds))
        }
        print(table({name: [runs[name, seed].result() for seed in range(seeds)] for name in ARMS}))


if __name__ == "__main__":
    typer.run(main)
