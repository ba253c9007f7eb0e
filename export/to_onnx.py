"""Writes a model folder that can be served.

As a script, `python export/to_onnx.py [DIR]` exports DIR's checkpoint again.
"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import onnx

from bitrec.export import graphs, parity
from bitrec.export.indexing import Choice, plan_search
from bitrec.model.runtime import folder as files
from bitrec.model.runtime.errors import UserError
from bitrec.model.training.model import Model
from bitrec.model.training.progress import console


def write_folder(
    model: Model, folder: Path, reports: Mapping[str, bytes], index: Choice = "auto"
) -> files.Manifest:
    """Replace `folder` with this model, or leave it as it was if ONNX and PyTorch disagree."""
    with files.staged(folder) as draft:
        model.save(draft)
        onnx.save(graphs.encoder_graph(model), draft / files.ENCODER)
        onnx.save(graphs.blend_graph(model.blend), draft / files.BLEND)
        onnx.save(graphs.search_graph(), draft / files.SEARCH)
        console.print(f"ONNX agrees with PyTorch to {parity.check(model, draft):.1e}")
        plan = plan_search(model.tables.items.vectors, model.queries, draft, index)
        (draft / files.SEARCH_PLAN).write_text(plan.model_dump_json(indent=1), encoding="utf-8")
        console.print(f"Search is {'by index' if plan.index else 'exact'}: {plan.note}")
        for name, content in reports.items():
            (draft / name).write_bytes(content)
        return files.seal(draft, model.manifest)


def export_again(folder: Path, index: Choice = "auto") -> files.Manifest:
    model = Model.load(folder)
    names = {files.REPORT, files.REPORT_PAGE} & model.manifest.files.keys()
    reports = {name: (folder / name).read_bytes() for name in names}
    manifest = write_folder(model, folder, reports, index)
    print(f"Exported model {manifest.name} to {folder}")
    return manifest


if __name__ == "__main__":
    from argparse import ArgumentParser

    parser = ArgumentParser(description="Export a model folder's checkpoint to ONNX again.")
    parser.add_argument("folder", metavar="DIR", nargs="?", type=Path, default="bitrec-model")
    parser.add_argument(
        "--index", choices=get_args(Choice), default="auto", help="auto indexes a large catalogue"
    )
    try:
        export_again(**vars(parser.parse_args()))
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
