"""What the layers of one generated package have in common."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

from ..backends import generated_kernels
from .backend import Backend
from .catalogue import CLASSES_FILE, Catalogue
from .plan import Plan
from .prepared import Graph, Structure
from .products import Products
from .torch_backend import TorchBackend


class Package:
    """A package's classes, and the plans and back ends that are made from them when needed."""

    def __init__(self, name: str, file: str, digest: str) -> None:
        self.name, self.digest = name, digest
        self.catalogue = Catalogue.loads(
            Path(file).with_name(CLASSES_FILE).read_text(encoding="utf-8")
        )
        self.plan: Callable[[tuple[bool, bool], bool], Plan] = cache(
            lambda features, unroll: Plan(self.catalogue, features, unroll)
        )

    def backend(
        self, name: str, graph: Graph, features: tuple[bool, bool], device: torch.device
    ) -> Backend:
        """Return a back end with its tables for a graph, which keeps them for other layers."""

        def make(found: Structure) -> Backend:
            plan = self.plan(features, name != "torch")
            products = Products(found.topology, found.classification, plan)
            if name == "torch":
                return TorchBackend(products, device)
            kernels = generated_kernels(self.name, name, self.digest).KERNELS
            if name == "numba":
                from .cpu_backend import CpuBackend

                return CpuBackend(products, kernels)
            from .gpu_backend import GpuBackend

            return GpuBackend(products, kernels, device)

        return graph.derived((name, features, device), make)
