"""Fits a line on every node at once: through NCCL on GPUs, or through Gloo without them."""

import os

import torch
import torch.distributed as distributed
from torch.nn.parallel import DistributedDataParallel

has_gpus = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpus else "cpu")
distributed.init_process_group("nccl" if has_gpus else "gloo")
rank, processes = distributed.get_rank(), distributed.get_world_size()

# Each process sees data of its own, so they end up alike only if they share their gradients.
torch.manual_seed(rank)
model = DistributedDataParallel(torch.nn.Linear(1, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(100):
    x = torch.randn(64, 1, device=device)
    loss = (model(x) - (3 * x + 1 + torch.randn_like(x))).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

weight, bias = (parameter.item() for parameter in model.parameters())
print(f"process {rank} of {processes}: y = {weight:.6f} x + {bias:.6f}")
distributed.destroy_process_group()
