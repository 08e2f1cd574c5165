description: Merge a task's work. The result is "merged", or the reason why not.
key: merge ${{ params.branch }} # one at a time for each branch
params:
  branch:
  title:
env:
  BRANCH: ${{ params.branch }}
  TITLE: ${{ params.title }}
steps:
  - {name: merge, run: sh ../task.sh merge, timeout: 20m, retries: 3}
finally:
  - {name: remove, run: sh ../task.sh remove, retries: 3}
result: ${{ steps.merge }}
