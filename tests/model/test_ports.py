from moorage.model.job import jobs_of
from moorage.model.ports import ports_of
from moorage.model.run_spec import RunSpec


def test_each_job_has_the_ports_of_its_group():
    groups = [{"nodes": 2, "ports": [1]}, {}, {"ports": [2, 3]}]
    task = {"type": "task", "groups": [group | {"commands": ["ls"]} for group in groups]}
    jobs = jobs_of(RunSpec(configuration=task))
    assert [[p.container_port for p in ports_of(job)] for job in jobs] == [[1], [1], [], [2, 3]]
