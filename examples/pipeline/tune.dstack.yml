type: task
name: tune
after: [prepare]
matrix:
  LR: [0.1, 1e-3]
  SEED: [1, 2, 3]
max_parallel: 2
commands:
  - echo "Training with LR=$LR and SEED=$SEED"
  - sleep 1
