"""Users' values: storing and restoring them, and comparing them between executions."""

from giveway.common.values.codec import MAX_VALUE, Codec
from giveway.common.values.digests import digest, digest_forms, digest_matches

__all__ = ["MAX_VALUE", "Codec", "digest", "digest_forms", "digest_matches"]
