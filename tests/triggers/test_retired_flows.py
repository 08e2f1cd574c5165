"""A flow that has gone from the code is retired, and one whose worker is merely down is not."""

import pytest
from support.waiting import until

import giveway
from giveway.operations.views import flows


@pytest.mark.on()
def test_a_worker_retires_the_flows_of_its_files_that_it_lacks(db, tmp_path):
    def listed_under(**files):
        app = giveway.App(db)
        for name, file in files.items():
            (path := tmp_path / file).touch()
            exec(compile(f"@app.flow\ndef {name}(): ...", path, "exec"), {"app": app})
        with app.worker():
            until(app.flows[name].start().info)
            names = [flow["name"] for flow in app.client.read(flows.every)["items"]]
        app.client.close()
        return names

    assert listed_under(old="a.py", apart="b.py", doomed="c.py") == ["apart", "doomed", "old"]
    (tmp_path / "c.py").unlink()
    assert listed_under(new="a.py") == ["apart", "new"]
    assert listed_under(old="a.py") == ["apart", "old"]
