# A stand-in for a coding agent. Replace all of it with your agent's command, such as `claude -p`.
# It runs in the task's worktree, reads the prompt from stdin, and prints its reply.
set -eu

prompt=$(cat)
says() { case $prompt in *"$1"*) true ;; *) false ;; esac; }
name=${TITLE#Add }

if says "conflicts in: menu.txt"; then
  menu=$(sed '/^[<=>|]/d' menu.txt) # keeps both sides
  echo "$menu" > menu.txt
fi

if [ ! -f "$name.txt" ]; then
  if says "It is hard."; then echo TODO; else echo "The $name."; fi > "$name.txt"
  if says "List it in the menu."; then echo "$name" >> menu.txt; fi
fi

if says "It needs "; then
  need=${prompt#*It needs } && need=${need%%.*}
  if [ ! -f "$need.txt" ]; then
    giveway task add "Add $need" --flow code --queue "$BRANCH" --key "$BRANCH/$need" --blocks "$GIVEWAY_TASK_ID" >&2
    echo "There is no $need.txt yet. BLOCKED"
    exit
  fi
fi

if says "$name.txt is unfinished"; then echo "The $name." > "$name.txt"; fi
if says "Review: Add help"; then echo "Help for the $name." > "$name.help"; fi
echo "I have written $name.txt."
