type: fleet
name: lab

placement: cluster  # the hosts share a network, so a task may span them
blocks: auto        # one block for each GPU, so that jobs can share a host
queue: true         # a run that finds no room waits

ssh_config:
  user: ubuntu
  identity_file: ~/.ssh/id_ed25519
  hosts:
    - 10.0.0.11
    - 10.0.0.12
