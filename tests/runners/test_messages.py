"""Messages that cannot be decoded, and peers of another protocol."""

import struct

import pytest
from support.waiting import LIMIT, reaches, until

import giveway
from giveway.common import wire
from giveway.common.commands import StopRun, Workers

FLOWS = "message"
JUNK = struct.pack("<I", 3) + b"\xc1\xc1\xc1"  # MessagePack never uses that byte
NEXT = wire.PROTOCOL + 1
AS_NEXT_VERSION = f"from giveway.common import wire; wire.PROTOCOL = {NEXT}\n"
COMMAND = "import runpy; runpy.run_module('giveway', run_name='__main__')"
WITH_JUNK = f"""
from giveway.common import wire
frame = wire.frame
wire.frame = lambda message: {JUNK!r} * isinstance(message, wire.Execute) + frame(message)
"""


def test_a_runs_undecodable_message_is_refused_and_the_run_goes_on(anywhere):
    beside = anywhere.start("healthy", gate="refused")
    reaches(beside, "running")
    assert anywhere.start("undecodable").result(LIMIT).startswith("fine after: An argument")
    anywhere.open("refused")
    assert beside.result(LIMIT) == "fine"


def test_a_sleep_with_no_proper_release_is_invalid_input(anywhere):
    with pytest.raises(giveway.RunFailed, match="InvalidInput: release must be True or False"):
        anywhere.start("careless").result(LIMIT)


@pytest.mark.on()
def test_the_scheduler_refuses_what_it_cannot_decode_and_answers_the_next(place):
    place.use(FLOWS).work()
    with pytest.raises(giveway.InvalidInput, match="wrong type"):
        place.app.client.send(StopRun("one", None))
    replies, unframer = [], wire.FrameReader(wire.Downstream)
    with until(place.app.client.coordinator.connect, "the scheduler") as sock:
        sock.settimeout(LIMIT)
        sock.sendall(JUNK + wire.frame(wire.Request(7, Workers(), protocol=wire.PROTOCOL)))
        while len(replies) < 2:
            chunk = sock.recv(wire.CHUNK)
            assert chunk, "the scheduler has hung up"
            replies += unframer.feed(chunk)
    by_seq = {reply.seq: reply for reply in replies}
    assert by_seq[0].error[0] == "InvalidInput"
    assert len(by_seq[7].unwrap()) == 1
    assert place.start("healthy").result(LIMIT) == "fine"


@pytest.mark.parametrize("mode", ["process", "embedded"])
def test_a_worker_passes_over_what_it_cannot_decode(place, mode):
    place.use(FLOWS).python("-c", WITH_JUNK + COMMAND, "worker", "--queue", "none")
    until(lambda: place.app.client.send(Workers()), "the scheduler")
    place.work(mode)
    assert place.start("healthy").result(LIMIT) == "fine"


@pytest.mark.on()
def test_peers_of_another_protocol_say_so_and_disturb_nothing(place):
    place.use(FLOWS).work()
    run = place.start("healthy", gate="go")
    reaches(run, "running")
    peers = [
        place.python("-c", AS_NEXT_VERSION + COMMAND, "stop", "--run", run.id),
        place.python("-c", AS_NEXT_VERSION + COMMAND, "worker"),
        place.python("-c", AS_NEXT_VERSION + "import flows; flows.app.start_worker()"),
    ]
    for peer in peers:
        assert peer.wait(LIMIT) == 1
        assert f"with protocols {NEXT} and {wire.PROTOCOL}" in peer.log.read_text()
    place.open("go")
    assert run.result(LIMIT) == "fine"
