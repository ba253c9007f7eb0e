"""Training on several processes under `torchrun`. Alone, every step here does nothing."""

import os

import torch
import torch.distributed as dist
from torch import Tensor

from bitrec.model.runtime.cpus import available_cpus
from bitrec.model.runtime.errors import UserError


class Team:
    def __init__(self, device: str) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise UserError(f"unknown device {device!r}; use auto, cpu or cuda")
        if device == "cuda" and not torch.cuda.is_available():
            raise UserError("--device cuda: PyTorch finds no GPU; use --device auto or cpu")
        self.rank, self.size = int(os.getenv("RANK", 0)), int(os.getenv("WORLD_SIZE", 1))
        self.device = torch.device("cpu")
        if device != "cpu" and torch.cuda.is_available():
            self.device = torch.device("cuda", int(os.getenv("LOCAL_RANK", 0)))
            torch.cuda.set_device(self.device)
        torch.set_num_threads(min(torch.get_num_threads(), available_cpus()))
        if self.size > 1:
            dist.init_process_group("nccl" if self.device.type == "cuda" else "gloo")

    def average(self, tensors: list[Tensor]) -> None:
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            dist.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor))

    def average_rows(self, rows: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """Pool each member's sparse gradient into one over distinct rows."""
        if self.size == 1:
            return rows, gradients
        most = torch.tensor(len(rows), device=self.device)
        dist.all_reduce(most, dist.ReduceOp.MAX)
        spare = int(most) - len(rows)  # made up with zero gradients for row 0
        pad = torch.nn.functional.pad
        rows, places = self._gather(pad(rows, (0, spare))).unique(return_inverse=True)
        gathered = self._gather(pad(gradients, (0, 0, 0, spare))) / self.size
        return rows, gradients.new_zeros(len(rows), gradients.shape[1]).index_add_(
            0, places, gathered
        )

    def disband(self) -> None:
        if self.size > 1:
            dist.destroy_process_group()

    def _gather(self, tensor: Tensor) -> Tensor:
        parts = [torch.empty_like(tensor) for _ in range(self.size)]
        dist.all_gather(parts, tensor)
        return torch.cat(parts)
