"""Executes runs: replays each flow from the top, and gives finished steps their stored results."""
