"""A check of every web page in Chromium, too slow for the test suite."""
