# Adds greet.sh, which needs a settings file. A coding agent would take the place of this script.
set -eu

case "$1" in
look)
  if [ ! -f "$repo/settings.sh" ]; then
    giveway task add "Add the settings" --flow change repo="$repo" change=settings \
      --blocks "$GIVEWAY_TASK_ID"
  fi
  ;;
edit)
  cd "$repo"
  printf '%s\n' '. ./settings.sh' 'echo "Hello, $AUDIENCE"' > greet.sh
  sh greet.sh
  ;;
esac
