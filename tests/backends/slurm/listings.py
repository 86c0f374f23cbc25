"""What Slurm prints about a cluster of many kinds. The first node is the lab's, from 22.05."""

from moorage.backends.slurm.listings import read_nodes, read_partitions
from moorage.backends.slurm.picture import draw
from moorage.backends.slurm.settings import SlurmSettings

LAB_NODE = (
    "NodeName=labs2 Arch=x86_64 CoresPerSocket=1  CPUAlloc=0 CPUEfctv=8 CPUTot=8 CPULoad=1.26"
    " AvailableFeatures=(null) ActiveFeatures=(null) Gres=gpu:a100:2 GresDrain=N/A"
    " GresUsed=gpu:a100:0(IDX:N/A) NodeAddr=labs2 NodeHostName=labs2 Version=22.05.8 OS=Linux 7.3.0"
    " #1 SMP PREEMPT_DYNAMIC Tue Jan  1 00:00:00 UTC 1980  RealMemory=32000 AllocMem=0"
    " FreeMem=22896 Sockets=8 Boards=1 State=IDLE ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A"
    " MCS_label=N/A Partitions=gpu  BootTime=2026-12-25T13:57:26 CfgTRES=cpu=8,mem=32000M,billing=8"
    " AllocTRES= CapWatts=n/a CurrentWatts=0 AveWatts=0"
)


def node(name="n", partitions="gpu", gres="(null)", state="IDLE", arch="x86_64", rest=""):
    return (
        f"NodeName={name} Arch={arch} CPUAlloc=0 CPUTot=8 Gres={gres} RealMemory=32000 AllocMem=0"
        f" State={state} Partitions={partitions} {rest}"
    )


def partition(name, rules=""):
    return f"PartitionName={name} {rules} MaxNodes=UNLIMITED MaxTime=UNLIMITED State=UP"


def picture(nodes, partitions=("gpu",), **settings):
    lines = "\n".join(partition(*each.split(" ", 1)) for each in partitions)
    chosen = SlurmSettings("hpc", (), **settings)
    return draw(read_nodes("\n".join(nodes)), read_partitions(lines), chosen), chosen
