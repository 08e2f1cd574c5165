"""A flow file is imported by every command, so importing it must start nothing."""

import pytest

JOBS = "import giveway\napp = giveway.App()\n@app.flow\ndef job(): pass\n"


@pytest.mark.parametrize("place", ["jobs.py", "jobs:app"])
@pytest.mark.parametrize(
    "line", ["job.start()", "job()", "app.tasks.create('T', job)", "with app.worker(): pass"]
)
def test_work_at_the_top_of_a_flow_file_is_refused(cli, site, line, place):
    site.write("jobs.py", JOBS + line)
    assert 'under `if __name__ == "__main__":`' in cli("check", "--flows", place, expect=1).stderr
    assert site.app.runs() == site.app.tasks.list() == []
