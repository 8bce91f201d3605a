"""The `radhical` command. Each command imports what it needs, so that help is instant."""

import logging
import sys

import typer

from napari_radhical.cli import cases, models, slides
from napari_radhical.errors import RadhicalError
from napari_radhical.text import printable

app = typer.Typer(
    help="Segment nuclei and score IHC on whole slides. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    slides.view,
    slides.info,
    slides.segment,
    slides.score,
    cases.case,
    cases.subtype,
    models.train,
    models.tune,
    models.evaluate,
):
    app.command()(command)


def main() -> None:
    # What tifffile finds wrong with a file reaches the user in our one message.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        app()
    except RadhicalError as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        sys.exit(1)
