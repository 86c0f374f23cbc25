type: task
name: torchrun
nodes: 2

files: [train.py]

commands:
  - python -c "import torch" 2>/dev/null || uv pip install torch
  - >-
    torchrun
    --nnodes=$DSTACK_NODES_NUM
    --node-rank=$DSTACK_NODE_RANK
    --nproc-per-node=$((DSTACK_GPUS_PER_NODE > 0 ? DSTACK_GPUS_PER_NODE : 1))
    --master-addr=$DSTACK_MASTER_NODE_IP
    --master-port=29500
    train.py
