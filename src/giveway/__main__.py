"""`python -m giveway`."""

from giveway.cli.main import main

main()
