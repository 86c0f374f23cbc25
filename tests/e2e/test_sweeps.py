"""Sweeps and pipelines, from the installed command."""

SWEEP = """\
type: task
name: tune
after: prepare
files: [note.txt]
matrix:
  LR: [1e-3, 0.10]
  TAG: [it's here]
max_parallel: 1
commands:
  - echo "$LR $TAG $(cat note.txt)"
  - test $LR = 1e-3 -o -e {mended}
"""


def test_a_pipeline_with_a_sweep_is_ordered_followed_and_retried(moorage):
    moorage.write("note.txt", "as sent")
    tune = moorage.write("tune.yml", SWEEP.format(mended=moorage.folder / "mended"))
    report = moorage.task("report", "echo never", after=["tune"])
    prepare = moorage.task("prepare", "echo prepared")
    applied = moorage("apply", "-y", "-f", report, "-f", tune, "-f", prepare)
    assert (applied.status, applied.out.endswith("prepared\n")) == (1, True), applied
    assert "tune_1  LR=0.10 TAG='it'\"'\"'s here'  it exited with status 1" in applied.err
    assert 'without starting: it comes after "tune", which failed' in applied.err
    assert "failed (1/2 done, 1 failed)" in moorage.ok("ps", "tune").out

    moorage.write("note.txt", "edited since")
    moorage.write("mended", "")
    moorage.ok("retry", "-y", "tune")
    assert moorage.ok("logs", "tune", "-m", "LR=0.10").out == "0.10 it's here as sent\n"
    assert moorage.ok("logs", "-f", "tune").out == (
        "1e-3 it's here as sent\n0.10 it's here as sent\n"
    )


def test_nothing_is_submitted_unless_every_file_will_do(moorage):
    fine = moorage.task("fine", "true")
    hen, egg = moorage.task("hen", "true", after="egg"), moorage.task("egg", "true", after="hen")
    disk = moorage.write("disk.yml", "type: volume\nname: disk\nbackend: aws\nregion: r\n")
    for files, error in {
        (fine, disk): 'disk.yml:1: a volume needs "size"',
        (fine, hen): 'hen.yml:5: after[0]: there is no run "egg".',
        (fine, hen, egg): 'hen.yml:5: after: this is circular: "hen" after "egg" after "hen"',
    }.items():
        refused = moorage("apply", "-y", *(f"-f{file}" for file in files))
        assert (refused.status, refused.err.startswith(error)) == (1, True), refused.err
    assert "fine" not in {run["run_spec"]["run_name"] for run in moorage.api.list_runs()}


def test_a_declined_volume_leaves_the_rest_out(moorage):
    disk = moorage.write("nameless.yml", "type: volume\nbackend: aws\nregion: r\nsize: 1GB\n")
    result = moorage("apply", "-f", moorage.task("spared", "true"), "-f", disk, given=b"n\n")
    assert result.err == "nameless.yml was not applied in full, so the rest is left out.\n"
