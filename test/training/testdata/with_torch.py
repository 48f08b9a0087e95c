import os
import sys

import torch
import torch.distributed as dist
from report import report

local = int(os.environ["LOCAL_RANK"])
device = torch.device("cuda", local) if torch.cuda.is_available() else torch.device("cpu")
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
sys.stdout.write(f"rank {dist.get_rank()} is local rank {local}\n")
weights = torch.rand(4, device=device)
dist.broadcast(weights, 0)
report(dist.get_rank(), weights, weights.device)
dist.barrier()
dist.destroy_process_group()
