"""A shell step that is cut short files nothing twice and no secret, however it reaches giveway."""

import sys

import pytest
from support.waiting import until

FLOW = """
secrets: TOKEN
steps:
  - run: |
      giveway task add Blocker --blocks "$GIVEWAY_TASK_ID"
      giveway task comment "$GIVEWAY_TASK_ID" Seen
      "$PYTHON" agent.py
      test -e filed || giveway task add "Use $TOKEN" 2> refused || true
      if [ ! -e filed ]; then touch filed; sleep 600; fi
    cwd: ..
"""
# The MCP client passes only a few variables on to its server, and the step's key is not one.
AGENT = """
import asyncio, contextlib, os, giveway, mcp

async def main():
    args = ["mcp", "--db", os.environ["GIVEWAY_DB"]]
    env = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    async with mcp.Client(mcp.StdioServerParameters(command="giveway", args=args, env=env)) as it:
        await it.call_tool("add_task", {"title": "By MCP"})
        await it.call_tool("comment_task", {"task_id": 1, "text": "By MCP"})
        await it.call_tool("comment_task", {"task_id": 1, "text": os.environ["TOKEN"]})

asyncio.run(main())
giveway.App().tasks.create("By Python")
with contextlib.suppress(giveway.InvalidInput):
    giveway.App().tasks.create("Leak", description=os.environ["TOKEN"])
"""


@pytest.mark.on("sqlite")
def test_a_step_that_is_killed_files_and_comments_once(site, app):
    site.write("flows/code.yaml", FLOW)
    site.env["TOKEN"] = "not-for-the-board"
    site.env["PYTHON"] = sys.executable
    site.write("agent.py", AGENT)
    site.cli("task", "add", "Main", "--flow", "code")
    run = app.tasks.get(1).dispatch()
    worker = site.spawn("worker")
    until((site.folder / "filed").exists)
    worker.kill()
    site.spawn("worker")
    run.result(90)
    assert [task.title for task in app.tasks.list()] == ["Main", "Blocker", "By MCP", "By Python"]
    assert "the secret 'TOKEN'" in (site.folder / "refused").read_text()
    said = [(it["text"], it["by"]) for it in app.tasks.get(1).comments()]
    assert said == [("Seen", f"run {run.id}"), ("By MCP", f"run {run.id}")]
