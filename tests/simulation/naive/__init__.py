"""The scheduling rules, read as plainly as possible.

Every answer is worked out from scratch. Only the message types come from the product.
"""
