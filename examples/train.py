"""A small transformer that learns to sort digits, under DistributedDataParallel.

It is an ordinary PyTorch program that knows nothing of Gangkeeper. What makes it safe to restart
is what makes any program so: it saves checkpoints atomically, resumes from the last one, and
derives each batch from the step number.
"""

import argparse
import hashlib
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

DIGITS, LENGTH, WIDTH, BATCH = 10, 8, 48, 32


class Sorter(nn.Module):
    def __init__(self):
        super().__init__()
        self.digit = nn.Embedding(DIGITS, WIDTH)
        self.position = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0, batch_first=True) for _ in "12")
        )
        self.head = nn.Linear(WIDTH, DIGITS)

    def forward(self, digits):
        return self.head(self.layers(self.digit(digits) + self.position))


def read_batch(step, args):
    rank = dist.get_rank()
    marker = args.checkpoint_dir / "stalled-once"
    if step == args.stall_at and rank == dist.get_world_size() - 1 and not marker.exists():
        marker.touch()
        print(f"rank {rank} hangs at step {step}, as on a dead file server", flush=True)
        while True:
            time.sleep(3600)
    time.sleep(args.read_seconds)
    generator = torch.Generator().manual_seed(step * 100_003 + rank)
    digits = torch.randint(DIGITS, (BATCH, LENGTH), generator=generator)
    return digits, digits.sort().values


def save(state, path):
    """A restart can come at any moment, so the file appears whole or not at all."""
    draft = path.with_suffix(f".{os.uname().nodename}-{os.getpid()}.draft")
    with draft.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def fingerprint(model):
    weights = torch.cat([tensor.flatten() for tensor in model.state_dict().values()])
    return hashlib.sha256(bytes(weights.cpu().view(torch.uint8).tolist())).hexdigest()


def parse_args():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint-dir", type=Path, required=True, help="shared by all hosts")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--checkpoint-every", type=int, default=50)
    parser.add_argument("--stall-at", type=int, help="hang the last rank at this step, once")
    parser.add_argument("--read-seconds", type=float, default=0, help="time to read each batch")
    return parser.parse_args()


def main():
    args = parse_args()
    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo")
    first = dist.get_rank() == 0

    torch.manual_seed(0)
    model = Sorter().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    args.checkpoint_dir.mkdir(parents=True, exist_ok=True)
    checkpoint, done = args.checkpoint_dir / "checkpoint.pt", 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
        if first:
            print(f"resumed from step {done}")
    parallel = nn.parallel.DistributedDataParallel(model)

    for step in range(done + 1, args.steps + 1):
        digits, target = (tensor.to(device) for tensor in read_batch(step, args))
        loss = nn.functional.cross_entropy(parallel(digits).flatten(0, 1), target.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if first and (step == done + 1 or step % 25 == 0):
            print(f"step {step} loss {loss.item():.4f}")
        if first and (step % args.checkpoint_every == 0 or step == args.steps):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save({**state, "step": step}, checkpoint)

    if first:
        print(f"final weights {fingerprint(model)}")
    del parallel  # If it outlives the group, PyTorch can deadlock as it ends gloo's threads.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
