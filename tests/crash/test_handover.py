FLOWS = """
import time, giveway
app = giveway.App()

class NotFound(Exception): pass  # giveway has one of this name
class Empty(Exception): pass  # and so has the main module of a worker process

@app.step
def look(name: str) -> None:
    raise globals()[name]

@app.flow
def careful() -> list[str]:
    caught = []
    for kind in (NotFound, Empty):
        try:
            look(kind.__name__)
        except kind:
            caught.append(kind.__name__)
    giveway.ask("Go on?")
    return caught

if __name__ == "__main__":
    with app.worker():
        run = careful.start()
        while run.status != "needs_you":
            time.sleep(0.01)
    run.answer(True)
"""


def test_errors_that_a_script_caught_are_caught_again_by_a_worker_despite_namesakes(site):
    site.write("flows.py", FLOWS)
    assert site.python("flows.py").wait() == 0
    site.spawn("worker")
    assert site.app.run(1).result() == ["NotFound", "Empty"]
