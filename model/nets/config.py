"""The sizes and switches of the networks. Each of the papers' ablations is one switch."""

from dataclasses import dataclass
from typing import Any

from bitrec.model.runtime.errors import UserError


@dataclass(frozen=True)
class _Sizes:
    dim: int = 64
    max_len: int = 50
    layers: int = 2
    heads: int = 2

    def __post_init__(self) -> None:
        if self.dim % self.heads:
            raise UserError(f"--dim must be a multiple of {self.heads}, the number of heads")


@dataclass(frozen=True)
class Config(_Sizes):
    """BITRec's."""

    dropout: float = 0.1
    pair_dim: int = 8  # the hidden width of everything computed per pair of events

    behavior_embedding: bool = True
    hba: bool = True
    intensity_split: bool = True
    tre: bool = True
    tre_context: bool = True
    tre_item: bool = True
    tre_transition: bool = True
    tre_time: bool = True


@dataclass(frozen=True)
class GraphConfig(_Sizes):
    """GNMR's. `dim` is the width of one layer."""

    dim: int = 16
    max_len: int = 100
    channels: int = 8

    type_embedding: bool = True
    attention: bool = True


@dataclass(frozen=True)
class Settings:
    """A network, and how to train it."""

    arch: str = "bitrec"
    config: Config | GraphConfig = Config()
    epochs: int = 10
    seed: int = 0
    high: tuple[str, ...] | None = None  # the high-intensity behaviours; None infers them


SASREC = {"behavior_embedding": False, "hba": False, "tre": False}


def config_of(arch: str, **fields: Any) -> Config | GraphConfig:
    """An architecture's defaults, with the fields that are not None in their place."""
    given = {name: value for name, value in fields.items() if value is not None}
    if arch == "gnmr":
        return GraphConfig(**given)
    return Config(**(given | SASREC if arch == "sasrec" else given))
