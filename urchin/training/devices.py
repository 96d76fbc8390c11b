"""Where the train state and the batches live: one device, or data-parallel over many devices and hosts."""

import dataclasses
import os
import sys
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.extend.backend import clear_backends
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding, make_single_device_sharding

from urchin.errors import UrchinError


@dataclasses.dataclass(frozen=True)
class Placement:
    """Each device takes an equal share of a batch's rows.

    Args:
        devices: How many to use. With several hosts, that is all of them.
        split_above: Arrays of the model and the optimiser with more entries than this are split over the devices.
            Smaller ones are copied to each.
        own_cluster: Whether the other hosts exist only for this training, and so exit once it is done.
    """

    devices: int = 1
    split_above: int = 2**22
    own_cluster: bool = False

    @classmethod
    def of_cluster(cls) -> "Placement":
        """Join the other processes of a cluster job, and use all their devices. Call it before JAX computes."""
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise UrchinError(
                f"No cluster job was found ({str(error).rstrip('.')}). Start this command on each host through Slurm, "
                "Open MPI, Kubernetes or Cloud TPU, or drop --distributed."
            ) from error
        # JAX gives each process of such a job one GPU, even a process that has its host to itself.
        slurm = "SLURM_NTASKS" in os.environ and os.environ["SLURM_NTASKS"] == os.environ.get("SLURM_STEP_NUM_NODES")
        if (slurm or os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") == "1") and "JAX_LOCAL_DEVICE_IDS" not in os.environ:
            for platform in ("cuda", "rocm"):
                jax.config.update(f"jax_{platform}_visible_devices", "all")
        return cls(jax.device_count(), own_cluster=True)

    def release(self) -> None:
        """Leave an own cluster: the first host goes on alone, for as long as it needs, and the others exit."""
        if self.own_cluster:
            first = is_first_host()
            wait_for_hosts()
            clear_backends()
            jax.distributed.shutdown()
            if not first:
                sys.exit(0)

    def __post_init__(self) -> None:
        if self.devices != 1 and not 1 < self.devices <= jax.device_count():
            raise UrchinError(
                f"{self.devices} devices were asked for, and JAX sees {jax.device_count()}. Lower --devices."
            )

    def of_state(self, shapes: Any) -> Any:
        """A sharding for each array of a train state."""

        def place(leaf: Any) -> Sharding:
            axes = [axis for axis, size in enumerate(leaf.shape) if size % self.devices == 0]
            return self._along(axes[0] if axes and leaf.size > self.split_above else None)

        return jax.tree.map(place, shapes)

    def put(self, rows: Any, axis: int = 0) -> Any:
        """This host's rows of a batch, as arrays of the whole batch."""
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self._along(axis), x), rows)

    def _along(self, axis: int | None) -> Sharding:
        if self.devices == 1:
            return make_single_device_sharding(jax.local_devices()[0])
        mesh = Mesh(np.array(jax.devices()[: self.devices]), ("rows",))
        return NamedSharding(mesh, PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, "rows"))


def is_first_host() -> bool:
    """Whether this is the process that writes the run's files."""
    return jax.process_index() == 0


def say(*lines: str) -> None:
    """Tell the user, once however many hosts there are."""
    for line in lines if is_first_host() else ():
        print(line, file=sys.stderr)


def wait_for_hosts() -> None:
    """Return once every host has come this far."""
    largest_among_hosts(0.0)


def largest_among_hosts(*values: float | bool) -> list[float | bool]:
    """Each value's maximum over the hosts, so that they all take the same decision. It waits for them all."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.float32)).max(0).tolist()


def gathered(tree: Any) -> Any:
    """A tree's arrays, whole, on this host's first device. Every host must call this."""
    if jax.process_count() > 1:
        tree = multihost_utils.process_allgather(tree, tiled=True)
    return jax.device_put(tree, jax.local_devices()[0])
