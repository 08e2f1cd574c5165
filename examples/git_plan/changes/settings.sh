# Adds settings.sh. Nothing can stand in its way, so there is nothing to look for.
set -eu

if [ "$1" = edit ]; then
  echo 'AUDIENCE=world' > "$repo/settings.sh"
fi
