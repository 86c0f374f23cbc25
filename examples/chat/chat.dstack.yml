# A small chat model on the CPU, behind the project's OpenAI endpoint.
type: service
name: chat

commands:
  # On Linux, PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu saves gigabytes of CUDA.
  - >-
    command -v transformers || {
    python3 -m venv venv && . venv/bin/activate &&
    pip install --quiet torch==2.13.0 'transformers[serving]==5.27.1'; }
  - transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --device cpu --dtype float32 --port $PORT

port: 8000
model: HuggingFaceTB/SmolLM2-135M-Instruct
