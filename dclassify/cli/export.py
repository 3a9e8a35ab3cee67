"""`dclassify export`: a saved model of trees as an ONNX file."""

import click

from dclassify.cli.shared import check_writable, load_model, note, unmatched_option


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.option("--out", required=True, metavar="PATH", help="The file to write, ending with .onnx.")
@unmatched_option
def command(model_path: str, out: str, unmatched: str | None) -> None:
    """Write a saved model as an ONNX file, for other programs to run.

    It takes trees, their ensembles and gradient boosting, with any calibration and threshold. The
    file reads the raw columns by name.
    """
    if not out.lower().endswith(".onnx"):
        raise click.UsageError("--out must end with .onnx.")
    check_writable(out, model_path)
    import dclassify as dc

    dc.to_onnx(load_model(model_path, (), unmatched), out)
    note(f"Wrote {out}.")
