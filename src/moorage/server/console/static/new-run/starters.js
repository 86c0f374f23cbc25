// Each runs as it is on any fleet, the built-in one included.

const TASK = `# A task runs its commands, and ends.
type: task
name: hello

commands:
  - echo "Hello from $DSTACK_RUN_NAME on $(uname -n)"
  - echo "This job has $DSTACK_GPUS_NUM GPUs"

# With a limit, it can start sooner on a busy fleet.
max_duration: 10m

# resources:
#   gpu: H100:1
`;

const SERVICE = `# A service keeps its replicas running behind one URL.
type: service
name: web

commands:
  - echo "Hello from $DSTACK_RUN_NAME" > index.html
  - python3 -m http.server $PORT
port: 8000
replicas: 1

# resources:
#   gpu: 24GB..
`;

const DEV_ENVIRONMENT = `# A machine to work on. To enter it: moorage attach workspace
type: dev-environment
name: workspace

ide: vscode
inactivity_duration: 2h

# resources:
#   gpu: 1
`;

export const KINDS = { task: "Task", service: "Service", "dev-environment": "Dev environment" };
export const STARTERS = { task: TASK, service: SERVICE, "dev-environment": DEV_ENVIRONMENT };
