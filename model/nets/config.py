"""The sizes and switches of a network. Each of the paper's ablations is one switch."""

from dataclasses import dataclass

from bitrec.model.runtime.errors import UserError


@dataclass(frozen=True)
class Config:
    dim: int = 64
    max_len: int = 50
    layers: int = 2
    heads: int = 2
    dropout: float = 0.1
    pair_dim: int = 16  # the hidden width of everything computed per pair of events

    behavior_embedding: bool = True
    hba: bool = True
    intensity_split: bool = True
    tre: bool = True
    tre_context: bool = True
    tre_item: bool = True
    tre_transition: bool = True
    tre_time: bool = True

    def __post_init__(self) -> None:
        if self.dim % self.heads:
            raise UserError(f"--dim must be a multiple of {self.heads}, the number of heads")


@dataclass(frozen=True)
class Settings:
    """A network, and how to train it."""

    arch: str = "bitrec"
    config: Config = Config()
    epochs: int = 10
    seed: int = 0
    high: tuple[str, ...] | None = None  # the high-intensity behaviours; None infers them


SASREC = {"behavior_embedding": False, "hba": False, "tre": False}
