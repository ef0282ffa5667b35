"""Separate random streams from one seed, so that one network's draws never shift another's."""

import hashlib
import threading
from typing import Any

import torch
from torch import Tensor

# torch has one global generator for all threads, so their streams take turns.
_TURN = threading.RLock()


def derive_seed(seed: int, purpose: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest()[:7])


def derive_generator(seed: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(seed, purpose))


class Stream:
    """A context manager that swaps in its own torch random state, for initialisers and dropout."""

    def __init__(self, seed: int, purpose: str, device: torch.device) -> None:
        own = derive_seed(seed, purpose)
        self._device = device
        devices: list[Any] = ["cpu"] if device.type in ("cpu", "meta") else ["cpu", device]
        self.states = [torch.Generator(each).manual_seed(own).get_state() for each in devices]

    def __enter__(self) -> None:
        _TURN.acquire()
        self._swap()

    def __exit__(self, *_: Any) -> None:
        try:
            self._swap()
        finally:
            _TURN.release()

    def _swap(self) -> None:
        outer: list[Tensor] = [torch.get_rng_state()]
        torch.set_rng_state(self.states[0])
        if len(self.states) > 1:
            module = torch.get_device_module(self._device)
            outer.append(module.get_rng_state(self._device))
            module.set_rng_state(self.states[1], self._device)
        self.states = outer
