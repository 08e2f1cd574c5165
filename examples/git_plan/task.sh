# The git side of a task. Each action can be killed at any point, and then run again.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
git_dir=$(git -C "${REPO:-$here/repo}" rev-parse --path-format=absolute --git-common-dir)
name=task-$GIVEWAY_TASK_ID # of its branch and its worktree
tree=$here/trees/$name
intact=$git_dir/worktrees/$name/intact # exists unless an action is changing the worktree

remove_tree() {
  # `git worktree remove` refuses a half-made worktree. A lock on the task's branch is stale,
  # since giveway ends all processes of one attempt before the next begins.
  rm -rf "$intact" "$tree" "$git_dir/worktrees/$name" "$git_dir/refs/heads/$name.lock"
}

enter_tree() {
  if [ -e "$intact" ]; then
    rm "$intact"
  else
    remove_tree
    git -C "$git_dir" show-ref --quiet --verify "refs/heads/$name" ||
      git -C "$git_dir" branch "$name" "$BRANCH"
    git -C "$git_dir" worktree add --quiet "$tree" "$name"
  fi
  cd "$tree"
}

# Merges, and lists the files with a conflict in $conflicts. Any other failure ends the script.
merge() {
  conflicts=
  git merge --quiet --no-edit "$@" >&2 || {
    [ $? = 1 ] || exit 1
    conflicts=$(git diff --name-only --diff-filter=U)
    [ -n "$conflicts" ] || exit 1
  }
}

case $1 in
edit)
  enter_tree
  merge "$BRANCH" # brings in the work of blockers, and of all other tasks
  rules=$(cat "$here/prompt.md")
  task=$(giveway task show "$GIVEWAY_TASK_ID")
  sh "$here/agent.sh" <<PROMPT
$rules

$task
${conflicts:+First resolve the merge conflicts in: $conflicts}
${PROBLEM:+Your last attempt had this problem: $PROBLEM}
PROMPT
  git add --all
  git commit --quiet --allow-empty --message "$TITLE"
  git diff "$BRANCH...HEAD" > "$GIVEWAY_ARTIFACTS_DIR/change.diff"
  touch "$intact"
  ;;
test)
  enter_tree
  touch "$intact"
  sh "$here/test.sh" 2>&1
  ;;
merge)
  enter_tree
  unmerged=$(git rev-list "$BRANCH..$name")
  if [ -n "$unmerged" ]; then
    git checkout --quiet --detach "$BRANCH"
    merge --no-ff --message "Merge \"$TITLE\"" "$name"
    if [ -n "$conflicts" ]; then
      echo "It conflicts with $BRANCH."
      exit
    elif ! sh "$here/test.sh" >&2; then
      echo "The tests fail once it is merged with $BRANCH."
      exit
    fi
    rm -f "$git_dir/refs/heads/$BRANCH.lock" # stale, since merges take turns
    git push --quiet . "HEAD:refs/heads/$BRANCH" # the one change to the branch, and it is atomic
  fi
  echo merged
  ;;
remove)
  remove_tree
  ;;
esac
