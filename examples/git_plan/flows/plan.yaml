description: Do a plan's steps in order.
queue: repository
steps:
  - run_steps: true
