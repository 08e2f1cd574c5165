description: Tag a release, once a person agrees.
queue: repository
params:
  repo: {description: The path of the repository}
  version: {type: string}
steps:
  - name: log
    run: git -C "$repo" log --reverse --format='- %s'
  - ask: Tag ${{ params.version }}?
    details: ${{ steps.log }}
  - name: tag
    run: git -C "$repo" tag --annotate "v$version" --message "$GIVEWAY_OUTPUT_LOG"
