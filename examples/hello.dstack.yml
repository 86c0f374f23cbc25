type: task
name: hello

env:
  GREETING: Hello

commands:
  - echo "$GREETING from $DSTACK_RUN_NAME on $(uname -n)"
  - echo "This job has $DSTACK_GPUS_NUM GPUs"
