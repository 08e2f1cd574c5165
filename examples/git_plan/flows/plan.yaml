description: Do a plan's steps, as many at once as its branch has slots.
steps:
  - {run_steps: true, parallel: true, release: true}
