"""The command line. Each command imports its stage when it runs, so counting never loads torch."""

import io
import os
import re
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from densecount import series
from densecount.card import Precision
from densecount.counter import Counter
from densecount.errors import DensecountError, needs_extra
from densecount.frames import MAX_SIDE, MIN_SIDE
from densecount.report import Report
from densecount.runtimes import CHECKPOINT, find_model
from densecount.selection import RuntimeName

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_MODEL_HELP = "A shipped name, an ONNX file, an engine or a checkpoint."
Model = Annotated[str, Option(help=_MODEL_HELP)]
Config = Annotated[Path | None, Option(help="A YAML file of cameras.")]
Runtime = Annotated[RuntimeName, Option(help="What runs the model.")]
MaxSide = Annotated[
    int | None, Option(min=MIN_SIDE, max=MAX_SIDE, help="The longest side that the model sees.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Data = Annotated[
    list[Path], Option(help="Folders of labelled images, or label files.", metavar="PATH...")
]
Labels = Annotated[
    list[str] | None, Option("--label", help="A class of the labels to count; repeat for several.")
]


@app.callback(invoke_without_command=True)
def root(
    show_version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Count people and vehicles in camera frames."""
    if show_version:
        print(version("densecount"))
        raise typer.Exit


@app.command()
def serve(
    host: Annotated[
        str | None, Option(help="Address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, Option(help="Port to listen on.", show_default="8000")] = None,
    model: Annotated[
        list[str] | None,
        Option(
            help="A shipped name or a file; repeat for several.", show_default="people, vehicles"
        ),
    ] = None,
    runtime: Annotated[
        RuntimeName | None, Option(help="What runs the models.", show_default="auto")
    ] = None,
    config: Config = None,
    queue_size: Annotated[
        int | None, Option(help="Frames in progress before a 503.", show_default="64")
    ] = None,
    no_auth: Annotated[
        bool, Option("--no-auth", help="Listen beyond loopback without DENSECOUNT_API_KEY.")
    ] = False,
) -> None:
    """Answer POST /count, and watch cameras. Each option also has a DENSECOUNT_ variable."""
    from service import server

    server.serve(
        host=host,
        port=port,
        model=model or None,
        runtime=runtime,
        config=config,
        queue_size=queue_size,
        no_auth=no_auth or None,
    )


def _ending_in(*suffixes: str) -> Callable[[Path | None], Path | None]:
    def check(path: Path | None) -> Path | None:
        if path and (path.suffix.lower() not in suffixes or path.is_dir()):
            raise typer.BadParameter(f"it must be a file that ends in {' or '.join(suffixes)}")
        return path

    return check


@app.command()
def count(
    paths: Annotated[list[Path], Argument(help="Images, videos, or folders of them.")],
    model: Annotated[
        str | None, Option(help=_MODEL_HELP, show_default="the camera's, or people")
    ] = None,
    runtime: Runtime = "auto",
    as_json: AsJson = False,
    rate: Annotated[
        float, Option(min=0.0001, max=1000, help="Frames to count in each second of a video.")
    ] = 1,
    every: Annotated[int, Option(min=1, help="Count only each Nth image of a folder.")] = 1,
    config: Config = None,
    camera: Annotated[
        str | None, Option(help="Apply the model, masks and zones of this camera in --config.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            help="Write the series to a .csv or .json file.", callback=_ending_in(*series.TABLES)
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        Option(help="Plot it to a .png, .svg or .pdf file.", callback=_ending_in(*series.PLOTS)),
    ] = None,
    heatmaps: Annotated[Path | None, Option(help="Write heat maps to this folder.")] = None,
    dilation: Annotated[
        bool, Option("--dilation", help="With --heatmaps: draw the learned dilation too.")
    ] = False,
    max_side: MaxSide = None,
) -> None:
    """Count in images and videos."""
    if dilation and not heatmaps:
        raise typer.BadParameter("it needs --heatmaps", param_hint="--dilation")
    if bool(camera) != bool(config):
        raise typer.BadParameter("give both or neither", param_hint="--config and --camera")
    for output in filter(None, (out, plot)):  # find out now, and not after hours of counting
        output.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(output.parent, os.W_OK):
            raise typer.BadParameter(f"cannot write in {output.parent}")
    among_inputs = plot and any(plot.resolve().is_relative_to(path.resolve()) for path in paths)
    if plot and among_inputs and plot.exists() and not series.is_plot(plot):
        raise typer.BadParameter("it would overwrite one of the inputs", param_hint="--plot")
    view = reader = None
    if config and camera:
        from densecount.camera_file import load_cameras
        from densecount.zones import View

        view = View(load_cameras(config), camera)
        model, max_side = model or view.camera.model, max_side or view.camera.max_side
    counter = Counter(model := model or "people", runtime)
    if view:
        view.check_objects(counter.card.objects)
    if dilation:
        with needs_extra("train"):
            from export.dilation import DilationReader
        reader = DilationReader(model)
    report = Report(counter, view, as_json, heatmaps, reader, max_side)
    try:
        report.count(paths, rate, every)
    finally:  # an interrupted run keeps what it has counted
        if out and report.rows:
            series.write_table(out, report.rows)
        if plot and report.rows:
            series.write_plot(plot, report.rows, counter.card.objects)
    raise typer.Exit(int(report.failed))


@app.command()
def train(
    data: Data,
    out: Annotated[Path, Option(help="The run's folder. A run that is there resumes.")],
    recipe: Annotated[
        str | None,
        Argument(
            help="A built-in recipe or a YAML file.", show_default="people; finetune with --from"
        ),
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", help="Fine-tune this shipped model or checkpoint.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None,
        Option(help="Folders or videos of frames to learn from without labels.", metavar="PATH..."),
    ] = None,
    objects: Annotated[
        str | None, Option(help="What the model will count, such as vehicles or bicycles.")
    ] = None,
    labels: Labels = None,
    labelled_share: Annotated[
        float | None, Option(help="Keep the labels of only this share of the training images.")
    ] = None,
    minutes: Annotated[float | None, Option(help="A time budget, instead of the recipe's.")] = None,
    steps: Annotated[int | None, Option(help="A step budget, instead of the recipe's.")] = None,
    seed: Annotated[int | None, Option(help="A seed, instead of the recipe's.")] = None,
) -> None:
    """Train a model, leaving OUT/best.safetensors."""
    from rich.progress import Progress

    with needs_extra("train"):
        from training import outcome, parallel, run
        from training.trainer import Trainer

    changes = {"minutes": minutes, "steps": steps, "seed": seed, "labelled_share": labelled_share}
    settings = run.recipe_for(
        out, recipe, bool(start_from), objects=objects, labels=labels or None, **changes
    )
    parent = find_model(start_from, CHECKPOINT) if start_from else None
    with parallel.process_group():
        trainer = Trainer(settings, data, out, parent, unlabelled or [])
        with Progress(disable=parallel.rank() > 0) as progress:
            best = trainer.train(progress)
        if parallel.rank() == 0:
            if parent:
                held_out = trainer.corpus.validation
                print(f"\n{outcome.before_and_after(parent, best, trainer.card, held_out)}\n")
            print(outcome.next_steps(best, trainer.card))


@app.command()
def evaluate(
    path: Annotated[Path, Argument(help="A folder of labelled images, or a label file.")],
    model: Model = "people",
    split: Annotated[
        Literal["train", "val", "test"] | None,
        Option(help="val is what training holds out.", show_default="test; else val; else all"),
    ] = None,
    labels: Labels = None,
    report: Annotated[
        Path | None,
        Option(
            help="Write an HTML page with a plot and the worst frames.",
            callback=_ending_in(".html", ".htm"),
        ),
    ] = None,
    runtime: Runtime = "auto",
    as_json: AsJson = False,
    max_side: MaxSide = None,
) -> None:
    """Measure a model's error on labelled images."""
    from rich.console import Console
    from rich.progress import track

    with needs_extra("train"):
        from training import breakdown, datasets, evaluation, html_report, run

    counter = Counter(model, runtime)
    recipe = run.recipe_of(Path(model), counter.card, labels)
    samples = datasets.for_evaluation(path, split, recipe)
    console = Console(stderr=True)
    shown = track(samples, "counting", console=console, disable=not console.is_terminal)
    measured = evaluation.measure(counter, shown, max_side)
    accuracy = breakdown.break_down(measured)
    print(accuracy.model_dump_json() if as_json else breakdown.as_text(accuracy))
    if report:
        html_report.write_report(report, counter, measured, accuracy, max_side)


@app.command()
def export(
    checkpoint: Annotated[str, Argument(help="A checkpoint or a shipped name.")],
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    precision: Annotated[Precision, Option(help="int8 is for CPUs, and fp16 for GPUs.")] = "fp32",
    data: Annotated[
        list[Path] | None,
        Option(
            help="Training sets to calibrate and check on.",
            metavar="PATH...",
            show_default="those of the checkpoint's run",
        ),
    ] = None,
) -> None:
    """Write a checkpoint as one ONNX file, checked against it."""
    with needs_extra("train"):
        from export import exporter

    print(exporter.export(checkpoint, out, precision, data or []))


def _frame_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,4})[xX]([1-9]\d{0,4})", text)):
        raise typer.BadParameter(f"{text!r} is not WIDTHxHEIGHT", param_hint="--size")
    return int(match[1]), int(match[2])


@app.command()
def engine(
    models: Annotated[list[str], Argument(help="FP16 ONNX files or shipped names.")],
    out: Annotated[
        Path | None,
        Option(
            help="The folder of engines.",
            show_default="DENSECOUNT_ENGINES, or ~/.cache/densecount/engines",
        ),
    ] = None,
    size: Annotated[
        list[str] | None,
        Option(help="A further frame size to build for; repeat for several.", metavar="WxH"),
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Do only what needs no GPU, and write the kernels' PTX.")
    ] = False,
) -> None:
    """Build a TensorRT engine for this GPU, checked against ONNX Runtime."""
    sizes = [_frame_size(text) for text in size or []]
    with needs_extra("gpu"):
        from densecount.gpu.engine_file import cache_folder
        from export import engine

    folder = out or cache_folder()
    for model in models:
        for line in engine.check(model, folder) if check else engine.build(model, folder, sizes):
            print(line, flush=True)


def _repeat_options(words: list[str]) -> list[str]:
    """`--data A B` as `--data A --data B`: a Typer option takes a fixed number of values."""
    repeated: list[str] = []
    for word in words:
        if repeated[-2:-1] in (["--data"], ["--unlabelled"]) and not word.startswith("-"):
            repeated.append(repeated[-2])
        repeated.append(word)
    return repeated


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the locale cannot write
    try:
        app(_repeat_options(sys.argv[1:]))
    except (DensecountError, OSError) as error:
        sys.exit(f"error: {error}")
