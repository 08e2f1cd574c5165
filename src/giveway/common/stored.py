"""The text of a stored value: a line of plain JSON, and corrections on a second line if needed.

The JSON is what people, keys and other programs see. The corrections restore what it leaves out,
such as that a list was a tuple. Stored JSON has always been written without line breaks, so no
user's data can be mistaken for corrections.
"""

SEPARATOR = "\n"


def plain_json(stored: str) -> str:
    return stored.partition(SEPARATOR)[0]


def with_corrections_of(stored: str, plain: str) -> str:
    """Give `plain`, which is the JSON of `stored` after a new check, its corrections back."""
    return plain + "".join(stored.partition(SEPARATOR)[1:])
