"""Fits a small network to a sine wave with DistributedDataParallel, on GPUs or CPUs.

Nothing here is particular to Muster but the folder for checkpoints. To finish early,
make a file named "enough" in it.
"""

import argparse
import hashlib
import os
from pathlib import Path

import torch
import torch.distributed as dist

CHECKPOINT_EVERY = 50

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--steps", type=int, default=500)
args = parser.parse_args()

device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank, world = dist.get_rank(), dist.get_world_size()

# Each rank starts from weights of its own and draws its own data. Only DDP makes them agree.
model = torch.nn.Sequential(torch.nn.Linear(1, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
checkpoint, step = args.out / "checkpoint.pt", 0
if checkpoint.exists():
    saved = torch.load(checkpoint, map_location=device)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    step = saved["step"]
print(f"rank {rank} of {world} starts at step {step}")

parallel = torch.nn.parallel.DistributedDataParallel(model)
while step < args.steps:
    x = torch.rand(128, 1, device=device) * 6 - 3
    loss = torch.nn.functional.mse_loss(parallel(x), torch.sin(x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    step += 1
    if step % CHECKPOINT_EVERY and step < args.steps:
        continue
    if rank == 0:
        # A rename is all or nothing, so a node that dies here spoils no checkpoint.
        partial = checkpoint.with_suffix(".partial")
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, partial)
        partial.replace(checkpoint)
        print(f"saved step {step} with {world} ranks: loss {loss.item():.5f}")
    enough = torch.tensor(int((args.out / "enough").exists()), device=device)
    dist.all_reduce(enough)
    if enough:
        break

weights = torch.nn.utils.parameters_to_vector(model.parameters()).tolist()
print(f"rank {rank} ends with weights {hashlib.sha256(repr(weights).encode()).hexdigest()[:16]}")
dist.destroy_process_group()
