"""Fits a small network to a sine wave, on the GPU that Muster gave this task."""

import argparse
import os

import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=500)
steps = parser.parse_args().steps

if not torch.cuda.is_available():
    raise SystemExit("PyTorch sees no GPU: ask for one with gpus = 1, and use a CUDA build of PyTorch")
print(f"{torch.cuda.get_device_name()}, with CPUs {sorted(os.sched_getaffinity(0))}")

x = torch.linspace(-3, 3, 4096, device="cuda").unsqueeze(1)
model = torch.nn.Sequential(torch.nn.Linear(1, 256), torch.nn.Tanh(), torch.nn.Linear(256, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

for step in range(1, steps + 1):
    loss = torch.nn.functional.mse_loss(model(x), torch.sin(x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0 or step == steps:
        print(f"step {step}: loss {loss.item():.6f}")
