import torch
from accelerate import Accelerator
from report import report

accelerator = Accelerator(cpu=not torch.cuda.is_available())
layer = torch.nn.Linear(4, 1)
model, optimizer = accelerator.prepare(layer, torch.optim.SGD(layer.parameters(), lr=0.1))
for _ in range(3):
    accelerator.backward(model(torch.rand(8, 4, device=accelerator.device)).square().mean())
    optimizer.step()
    optimizer.zero_grad()
report(accelerator.process_index, layer.weight, layer.weight.device)
accelerator.end_training()
