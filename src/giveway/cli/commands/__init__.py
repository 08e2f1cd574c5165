"""Each module here has a `commands` Typer, which `main` adds to the program."""
