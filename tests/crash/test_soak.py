from benchmarks.soak import soak


def test_the_log_and_memory_stay_bounded_under_overlapping_readers_and_a_stalled_stream():
    *samples, summary = soak(seconds=2, rate=60, ballast=2**19, samples=4, at_least=120)
    assert summary["database_mib"] > 50
    assert max(sample["wal_mib"] for sample in samples) < 40
    assert sum(summary["memory_mib"]) - sum(samples[0]["memory_mib"]) < 50
