"""RecTools' SASRec, for the quality and epoch benchmarks. Prints one JSON object.

RecTools needs NumPy 1, so this runs in an environment of its own and imports nothing of BITRec.
"""

import argparse
import copy
import json
import sys
import time
from pathlib import Path

import pandas as pd
import polars as pl
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.utils import leave_one_out_mask

from loadtest.targets import RECENT, K, score, split_log

FULL_SOFTMAX_ITEMS = 5000
NEGATIVES = 64
PATIENCE = 2


class Epochs(Callback):
    """Times each epoch, stops once the validation loss no longer falls, keeps the best weights."""

    def __init__(self):
        self.seconds, self.losses = [], []

    def on_train_epoch_start(self, trainer, module):
        self.started = time.perf_counter()

    def on_train_epoch_end(self, trainer, module):
        self.seconds.append(round(time.perf_counter() - self.started, 2))

    def on_validation_end(self, trainer, module):
        self.losses.append(float(trainer.callback_metrics["val_loss"]))
        print(f"epoch {len(self.losses)}: validation loss {self.losses[-1]:.4f}", file=sys.stderr)
        if self.losses[-1] == min(self.losses):
            self.best = copy.deepcopy(module.state_dict())
        trainer.should_stop = min(self.losses[-PATIENCE:]) > min(self.losses)


def dataset(sequences: pl.DataFrame) -> Dataset:
    """Rows of `user` and `item`, in order. The row number is the time, so ties keep that order."""
    table = sequences.select(
        pl.col("user").alias(Columns.User),
        pl.col("item").alias(Columns.Item),
        pl.lit(1.0).alias(Columns.Weight),
        pl.from_epoch(pl.int_range(pl.len())).alias(Columns.Datetime),
    )
    return Dataset.construct(pd.DataFrame({column.name: column.to_numpy() for column in table}))


def windows(events: pl.DataFrame, length: int) -> pl.DataFrame:
    """Cut long histories into several users: RecTools would drop all but their last events."""
    from_end = pl.int_range(pl.len()).reverse().over("user")
    return events.with_columns(user=pl.format("{}/{}", "user", from_end // (length + 1)))


def fit(events: pl.DataFrame, args: argparse.Namespace, **options) -> tuple[SASRecModel, Epochs]:
    trainer = Trainer(
        max_epochs=args.epochs,
        callbacks=[Epochs()],
        accelerator="cpu",
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    model = SASRecModel(
        n_factors=args.dim,
        session_max_len=args.max_len,
        n_blocks=args.layers,
        n_heads=args.heads,
        loss="softmax" if events["item"].n_unique() <= FULL_SOFTMAX_ITEMS else "sampled_softmax",
        n_negatives=NEGATIVES,
        get_trainer_func=lambda: trainer,
        recommend_torch_device="cpu",
        **options,
    )
    model.fit(dataset(events))
    return model, next(c for c in model.fit_trainer.callbacks if isinstance(c, Epochs))


def quality(args: argparse.Namespace) -> dict:
    split = split_log(args.log, args.cut, args.seed)
    train = split.events[: split.cut]
    sequences = windows(train, args.max_len)
    model, epochs = fit(
        sequences,
        args,
        lr=0.003,
        similarity_module_kwargs={"distance": "cosine"},
        lightning_module_kwargs={"logits_t": 0.1},
        get_val_mask_func=leave_one_out_mask,
        get_val_mask_func_kwargs={"val_users": sequences["user"].n_unique() // 10},
    )
    model.lightning_model.load_state_dict(epochs.best)

    # Each target is a user of its own, whose history runs right up to that target.
    histories = pl.DataFrame(
        [(target.row, item) for target in split.targets for item in target.recent],
        schema=["user", "item"],
        orient="row",
    ).filter(pl.col("item").is_in(list(model.data_preparator.get_known_item_ids())))
    users = histories["user"].unique().to_numpy()
    table = model.recommend(users, dataset(histories), k=K + RECENT, filter_viewed=False)
    lists = table.groupby(Columns.User)[Columns.Item].agg(list).to_dict()
    # SASRec has no answer for a history of items that it never saw; popular items stand in.
    popular = train["item"].value_counts().sort("count", "item", descending=True)["item"]
    popular = popular[: K + RECENT].to_list()

    def recommend(target, exclude):
        return [item for item in lists.get(target.row, popular) if item not in exclude]

    figures = score(split.targets, recommend)
    return {**figures, "epochs": len(epochs.seconds), "train_seconds": round(sum(epochs.seconds))}


def epoch(args: argparse.Namespace) -> dict:
    events = pl.read_parquet(args.log).sort("timestamp", maintain_order=True)
    return {"epoch_seconds": fit(events, args)[1].seconds}


def main() -> None:
    tasks = {"quality": quality, "epoch": epoch}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=tasks)
    parser.add_argument("log", type=Path)
    parser.add_argument("--cut", type=float, default=0.9)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dim", type=int, default=64)
    parser.add_argument("--max-len", type=int, default=20)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--heads", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=30, help="at most")
    args = parser.parse_args()
    seed_everything(args.seed, verbose=False)
    torch.set_num_threads(1)
    print(json.dumps(tasks[args.task](args)))


if __name__ == "__main__":
    main()
