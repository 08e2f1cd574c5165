# A stand-in for the repository's tests. Replace it with their command, such as `pytest`.
status=0
for file in *.txt; do
  if grep -q -e TODO -e '^<<<<<<<' "$file"; then
    echo "$file is unfinished."
    status=1
  fi
done
exit $status
