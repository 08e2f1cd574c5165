description: Have an agent do a task in a worktree, and merge it once a person agrees.
env:
  BRANCH: ${{ run.queue }} # a plan's branch is the queue of its steps and their blockers
  TITLE: ${{ task.title }}
steps:
  - name: work
    repeat: {max: 10, until: steps.merge == 'merged'}
    steps:
      - name: edit
        run: sh ../task.sh edit
        env:
          PROBLEM: ${{ previous.errors.test or previous.merge }}
        timeout: 1h
        retries: 3
      - {name: blockers, wait: blockers} # they run now, on this run's slot
      - name: test
        if: not endsWith(steps.edit, 'BLOCKED')
        run: sh ../task.sh test
        timeout: 20m
        continue_on_error: true
      - name: review
        if: not endsWith(steps.edit, 'BLOCKED') and not failed.test
        ask: Merge "${{ task.title }}" into ${{ run.queue }}?
        details: ${{ steps.edit }}
        choices: [approve, changes]
        comment: true
        release: true
      - name: comment # on the task, so that every later prompt has it
        if: steps.review.comment
        run: giveway task comment "$GIVEWAY_TASK_ID" "$COMMENT"
        env:
          COMMENT: "Review: ${{ steps.review.comment }}"
        retries: 3
      - name: merge
        if: steps.review.choice == 'approve'
        flow: merge
        queue: ${{ run.queue }}
        params: {branch: "${{ run.queue }}", title: "${{ task.title }}"}
finally:
  - {name: remove, run: sh ../task.sh remove, retries: 3}
