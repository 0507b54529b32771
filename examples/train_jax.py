"""A small data-parallel JAX program that knows nothing of Gangkeeper.

It logs in MaxText's format, saves atomically, and derives each batch from the step number.
"""

import argparse
import hashlib
import time
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

WIDTH = 16


@jax.jit
def update(weights, batch):
    def error(weights):
        return ((jax.numpy.tanh(batch @ weights) - batch) ** 2).mean()

    loss, gradient = jax.value_and_grad(error)(weights)
    return weights - 0.5 * gradient, loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint-dir", type=Path, required=True, help="shared by all hosts")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--stall-at", type=int, help="hang the last process at this step, once")
    args = parser.parse_args()

    jax.distributed.initialize()
    index, mesh = jax.process_index(), Mesh(np.array(jax.devices()), ("data",))
    checkpoint, marker = (
        args.checkpoint_dir / "checkpoint.npz",
        args.checkpoint_dir / "stalled-once",
    )
    state = (
        np.load(checkpoint) if checkpoint.exists() else {"step": 0, "weights": np.eye(WIDTH) / 2}
    )
    print(f"starting from step {state['step']}")

    def spread(array, *axes):
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.make_array_from_process_local_data(sharding, array.astype(np.float32))

    weights = spread(state["weights"])
    for step in range(int(state["step"]) + 1, args.steps + 1):
        if step == args.stall_at and index == jax.process_count() - 1 and not marker.exists():
            marker.touch()
            time.sleep(3600)
        began = time.monotonic()
        batch = np.random.default_rng([step, index]).normal(
            size=(8 * jax.local_device_count(), WIDTH)
        )
        weights, loss = update(weights, spread(batch, "data"))
        print(f"completed step: {step}, seconds: {time.monotonic() - began:.3f}, loss: {loss:.4f}")
        if index == 0 and step % 20 == 0:
            np.savez(args.checkpoint_dir / "draft.npz", step=step, weights=np.asarray(weights))
            (args.checkpoint_dir / "draft.npz").replace(checkpoint)
    print(f"final weights {hashlib.sha256(np.asarray(weights).tobytes()).hexdigest()}")


if __name__ == "__main__":
    main()
