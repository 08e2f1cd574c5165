description: Make one change to the repository, and commit it.
queue: repository # one slot, since all tasks share one working tree
params:
  repo: {description: The path of the repository}
  change: {choices: [greeting, settings]}
steps:
  - name: look
    run: sh "../changes/$change.sh" look
  - wait: blockers # what `look` has found runs now, on this run's slot
  - name: edit
    run: sh "../changes/$change.sh" edit
  - name: commit
    cwd: ${{ params.repo }}
    run: git add --all && git commit --quiet --message "Add the $change"
