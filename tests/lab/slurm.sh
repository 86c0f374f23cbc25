#!/bin/bash
# A real Slurm on three hosts of hosts.sh, in a lab of its own (needs root).
# labs1 is the login node and runs slurmctld; labs2 and labs3 run slurmd with gpu:a100:2 each.
# Jobs belong to the user "lab", whose home /shared/lab is the same on every node.
usage() {
  cat <<'TEXT'
slurm.sh fetch                 Apptainer, from conda-forge; packages.sh installs Slurm
slurm.sh up | down
slurm.sh start N               boot a killed node
slurm.sh ssh [CMD...]          log in to the login node as lab
slurm.sh exec | rekey | cut | heal | kill N ...   as in hosts.sh
TEXT
  exit 2
}
set -euo pipefail

export LAB_NAME=slurm LAB_PREFIX=labs LAB_NET=10.232.1
STATE=${LAB_DIR:-/tmp/lab}/$LAB_NAME
HOSTS=$(dirname "$(readlink -f "$0")")/hosts.sh
APPTAINER=/opt/moorage-lab/apptainer # Nodes see neither /root nor /tmp of this machine.

login() { ssh -F "$STATE/ssh_config" -l lab labs1 "$@"; }

configure() {
  mkdir -p "$STATE/shared/etc" "$STATE/shared/lab/.ssh"
  cp "$STATE/id.pub" "$STATE/shared/lab/.ssh/authorized_keys"
  head -c 128 /dev/urandom >"$STATE/shared/etc/munge.key"
  echo 'Name=gpu Type=a100 File=/run/fakegpu/nvidia[0-1]' >"$STATE/shared/etc/gres.conf"
  cat >"$STATE/shared/etc/slurm.conf" <<'CONF'
ClusterName=lab
SlurmctldHost=labs1
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
SlurmctldLogFile=/shared/slurmctld.log
SlurmdLogFile=/shared/slurmd-%n.log
MailProg=/bin/true
# No cgroup plugins: memory, CPUs and GPUs are scheduled but not enforced.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
PropagateResourceLimits=NONE
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
GresTypes=gpu
# Believe the node sizes below, whatever the machine has.
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=2
SlurmdTimeout=15
MessageTimeout=5
KillWait=3
ReturnToService=2
MinJobAge=300
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=labs[2-3] CPUs=8 RealMemory=32000 Gres=gpu:a100:2
PartitionName=gpu Nodes=labs[2-3] Default=YES DefaultTime=60 MaxTime=INFINITE State=UP
PartitionName=urgent Nodes=labs[2-3] PriorityTier=2 RootOnly=YES State=UP
CONF
}

boot() {
  "$HOSTS" exec "$1" bash -e <<'NODE'
id lab &>/dev/null || useradd -u 4200 -d /shared/lab -M -s /bin/bash -p '*' lab
chown lab: /shared/lab /shared/lab/.ssh /shared/lab/.ssh/*
cp /shared/etc/*.conf /etc/slurm/
install -o munge -g munge -m 400 /shared/etc/munge.key /etc/munge/munge.key
install -d -o munge -g munge /run/munge
setpriv --reuid munge --regid munge --clear-groups munged
mkdir -p /var/spool/slurmctld /var/spool/slurmd /run/fakegpu
if [[ $HOSTNAME == labs1 ]]; then
  slurmctld
else
  for i in 0 1; do mknod "/run/fakegpu/nvidia$i" c 1 3; done
  slurmd
fi
NODE
}

up() {
  "$HOSTS" up 3 >/dev/null
  configure
  for n in 1 2 3; do boot "$n"; done
  for _ in {1..200}; do
    if [[ $("$HOSTS" exec 1 sinfo -h -p gpu -o %t/%D) == idle/2 ]]; then
      echo "login node lab@$LAB_NET.11 key $STATE/id"
      return
    fi
    sleep 0.1
  done
  echo "nodes did not become idle (logs are under $STATE/shared)" >&2
  return 1
}

case ${1:-} in
  fetch) [[ -x $APPTAINER/bin/apptainer ]] || micromamba create -qy -p $APPTAINER -c conda-forge apptainer=1.4.5 ;;
  up) up ;;
  start) "$HOSTS" start "$2" && boot "$2" ;;
  ssh) login "${@:2}" ;;
  exec | rekey | cut | heal | kill | down) "$HOSTS" "$@" ;;
  *) usage ;;
esac
