import pytest

from moorage.backends.slurm.listings import Job, read_gpus, read_history, read_jobs
from moorage.model.cluster import Amounts, Node, NodeGpu, NodeShape
from moorage.model.hardware import GIB, MIB, GpuModel
from tests.backends.slurm.listings import LAB_NODE, node, picture

NEWER_NODE = (
    "NodeName=dgx-01 Arch=aarch64 CoresPerSocket=56 CPUAlloc=32 CPUEfctv=220 CPUTot=224"
    " Gres=gpu:h100:8(S:0-1),shard:h100:64(S:0-1) GresDrain=N/A"
    " GresUsed=gpu:h100:3(IDX:0,3-4),shard:h100:0(0/8,0/8) Version=24.11.1 RealMemory=2000000"
    " AllocMem=512000 CoreSpecCount=2 CPUSpecList=0-3 MemSpecLimit=8000 State=MIXED+DRAIN"
    " Partitions=gpu,other ResumeAfterTime=None CfgTRES=cpu=220,mem=2000000M,gres/gpu=8"
    " AllocTRES=cpu=32,gres/gpu=3 Reason=Xid 79, set State=IDLE Gres=x [root@2026-01-02T03:04:05]"
    " Comment=RealMemory=1"
)


def shown(*lines, **options):
    return [place.node for place in picture(lines, **options)[0].places]


def test_whole_nodes():
    a100 = NodeGpu(GpuModel("nvidia", "A100", 0), ("gres", "a100"))
    h100 = NodeGpu(GpuModel("nvidia", "H100", 80 * GIB), ("gres", "h100"))
    assert shown("No nodes in the system", LAB_NODE, NEWER_NODE, node(partitions="hidden")) == [
        Node("labs2", NodeShape("x86", Amounts(8000, 32000 * MIB, 0, 2, 10_000), a100)),
        Node(
            "dgx-01",
            NodeShape("arm", Amounts(220_000, 1992000 * MIB, 0, 8, 10_000), h100),
            Amounts(32_000, 512000 * MIB, 0, 3),
            obstacle="is drained (Xid 79, set State=IDLE Gres=x)",
        ),
    ]


def test_a_node_that_keeps_more_memory_than_it_reports_has_none():
    assert shown(node(rest="MemSpecLimit=64000"))[0].shape.capacity.memory_bytes == 0


GRES = {
    "gpu:8": {"": 8},
    "gpu:(null):2(IDX:0,3)": {"": 2},
    "gpu:a100:2(S:0),gpu:a100:2(S:1),gpu:v100:1,mps:400": {"a100": 4, "v100": 1},
    "gpu:1080:4": {"1080": 4},
    "gpu:t4:no_consume:1,gpu_mem:16G": {"t4": 1},
    "gpu:0": {},
}


@pytest.mark.parametrize(("text", "expected"), GRES.items(), ids=list(GRES))
def test_gres(text, expected):
    assert read_gpus(text) == expected


MODELS = {
    "gpu:4": ("nvidia", "GPU", 0, 4),
    "gpu:a100-80g:4": ("nvidia", "A100", 80, 4),
    "gpu:A100_SXM4_80GB:4": ("nvidia", "A100", 80, 4),
    "gpu:v100-32:4": ("nvidia", "V100", 32, 4),
    "gpu:nvidia_h100_80gb_hbm3:8": ("nvidia", "H100", 80, 8),
    "gpu:t4:99999999999": ("nvidia", "T4", 16, 10_000),
    "gpu:rtx_3090:2": ("nvidia", "RTX3090", 24, 2),
    "gpu:mi250x:8": ("amd", "MI250X", 128, 8),
    "gpu:volta:2": ("nvidia", "VOLTA", 0, 2),
    "gpu:a100_3g.20gb:8": ("nvidia", "MIGA1003G", 20, 8),
    "gpu:1g.10gb:7,gpu:l40s:1": ("nvidia", "L40S", 48, 1),
}


@pytest.mark.parametrize(("gres", "expected"), MODELS.items(), ids=list(MODELS))
def test_models(gres, expected):
    (found,) = shown(node(gres=gres))
    model = found.shape.gpu.model
    assert (
        model.vendor,
        model.name,
        model.memory_bytes / GIB,
        found.shape.capacity.gpus,
    ) == expected


STATES = {
    "ALLOCATED+COMPLETING": None,
    "IDLE+PLANNED": None,
    "IDLE+CLOUD+POWERED_DOWN": None,
    "ALLOCATED+CLOUD+NOT_RESPONDING+POWERING_UP": None,
    "DOWN+CLOUD+POWERED_DOWN": "is down",
    "IDLE*": "is not responding",
    "IDLE+MAINTENANCE+RESERVED": "is under maintenance",
}


@pytest.mark.parametrize(("state", "expected"), STATES.items(), ids=list(STATES))
def test_obstacles(state, expected):
    assert shown(node(state=state))[0].obstacle == expected


def test_only_partitions_that_admit_us_count():
    rules = ("a AllowAccounts=ml,bio", "b AllowAccounts=bio", "c DenyQos=low", "d RootOnly=YES")
    nodes = [node(name, name) for name in "abcd"]
    assert [n.name for n in shown(*nodes, partitions=rules, account="ML", qos="low")] == ["a"]


def test_jobs():
    listing = (
        "slurm_load_jobs: a warning\n"
        "2|PENDING|N/A|N/A|1:00:00|ReqNodeNotAvail, UnavailableNodes:n[1-2]|a.moorage-1\n"
        "3_[1-9]|RUNNING|101|150|UNLIMITED|None|a stranger's | name\n"
    )
    assert read_jobs(listing) == {
        "a.moorage-1": Job(
            "2", "PENDING", None, False, "1:00:00", "ReqNodeNotAvail, UnavailableNodes:n[1-2]"
        ),
        "name": Job("3_[1-9]", "RUNNING", 101, True, "UNLIMITED"),
    }
    history = "2|FAILED|00:10:00|older\n2|CANCELLED by 4200|01:00:00|ours\n"
    assert read_history(history, "ours") == Job("2", "CANCELLED", time_limit="01:00:00")
