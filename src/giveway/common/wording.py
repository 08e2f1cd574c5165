"""Wording that the command line and the pages share."""

import json


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
