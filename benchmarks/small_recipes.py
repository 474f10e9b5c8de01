"""Each small recipe on ShanghaiTech B: two minutes from its ImageNet trunk, through export.

python -m benchmarks.small_recipes ShanghaiTech/part_B
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.server import densecount
from densecount import Counter
from training import datasets, evaluation

RECIPES = {
    "adscnet-small": [],
    "asnet-small": [],
    "gp-small": ["--labelled-share", "0.5"],
    "dkpnet-small": [],
}


def main(data: Path, minutes: float = 2) -> None:
    print("| Recipe | Test MAE | Bias |\n|---|---|---|")
    for recipe, options in RECIPES.items():
        with TemporaryDirectory() as out:
            densecount(
                "train", recipe, "--data", data, "--out", out, "--minutes", minutes, *options
            )
            densecount("export", Path(out, "best.safetensors"), "--out", Path(out, "best.onnx"))
            test = datasets.read([data], "test")
            accuracy = evaluation.evaluate(Counter(Path(out, "best.onnx")), test)
        name = " ".join([recipe, *options])
        print(f"| `{name}` | {accuracy.mae:.1f} | {accuracy.bias:+.1f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
