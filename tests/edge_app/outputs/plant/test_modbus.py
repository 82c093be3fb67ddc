import random
import socket
import struct
import threading
from contextlib import ExitStack, closing

import pytest

from edge_app.inspector import Inspector
from edge_app.outputs.plant.registers import REGISTERS
from edge_app.system.errors import LineguardError
from tests.edge_app.outputs.plant.plcs import (
    HOST,
    MAP,
    ModbusPlc,
    Refused,
    carry_parts,
    line,
    stalled_modbus_client,
)
from tests.edge_app.station.rig import PATIENCE, running_station, simulator, wait_until

CLEAN = simulator(frame_rate=200, defect_rate=0)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    settings = {"readers": ["127.0.0.2"], "profile_clients": ["127.0.0.3"]}
    with line("modbus", tmp_path_factory.mktemp("modbus"), settings=settings) as rig:
        yield rig


def connect(rig, source):
    return socket.create_connection((HOST, rig.port), PATIENCE, (source, 0))


def test_each_address_may_do_only_what_it_is_listed_for(rig):
    with closing(ModbusPlc(rig.port, "127.0.0.2")) as reader:
        assert reader.read()["ready"]
        for command in ({"trigger": 0}, {"acknowledge": 1}, {"profile": "fnr-0.2"}):
            with pytest.raises(Refused, match="1"):
                reader.write(**command)
    with pytest.raises(Refused, match="1"):
        rig.plc.write(profile="fnr-0.2")
    with closing(ModbusPlc(rig.port, "127.0.0.3")) as mes:
        mes.write(profile="fnr-0.1")
        with pytest.raises(Refused, match="1"):
            mes.write(line_stopped=True)
    assert rig.station.state().active_profile == "fnr-0.1"
    with connect(rig, "127.0.0.4") as unlisted:
        assert unlisted.recv(1) == b""


def test_every_function_that_the_manual_lists(rig):
    client = rig.plc.client
    assert client.read_input_registers(0, count=1, device_id=255).registers == [1]
    assert not client.write_register(MAP["trigger"][0], 0).isError()
    block = [5, 9, 0, 0, 0, *rig.plc.words("part_id", "AB1")[:2]]
    reply = client.readwrite_registers(
        read_address=7, read_count=1, write_address=200, values=block
    )
    assert reply.registers == [9]
    result = rig.wait_until(rig.plc.take)
    assert (result["result_part_id"], result["result_trigger"]) == ("AB1", 9)


def test_bad_requests_get_their_exception_codes(rig):
    client = rig.plc.client
    replies = [
        client.read_coils(0),
        client.read_holding_registers(REGISTERS - 3, count=10),
        client.write_register(MAP["result_ok"][0], 1),
        client.write_register(MAP["acknowledge"][0], 1),  # half of a long
        client.write_register(MAP["coil_id"][0] + 1, 0x4142),  # the middle of a text
        client.write_register(MAP["line_stopped"][0], 2),
    ]
    assert [reply.exception_code for reply in replies] == [1, 2, 2, 2, 2, 3]


def test_any_bytes_get_an_answer_or_a_closed_connection(rig):
    dice = random.Random(0)
    with connect(rig, "127.0.0.2") as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = client.makefile("rb")
        for transaction in range(200):
            function = dice.choice([3, 4, 6, 16, 23, dice.randrange(128)])
            pdu = bytes([function, *dice.choices([0, 1, 2, 200, 255], k=dice.randrange(12))])
            request = struct.pack(">HHHB", transaction, 0, len(pdu) + 1, 1) + pdu
            client.sendall(request[:5])
            client.sendall(request[5:])
            echoed, _, length = struct.unpack(">HHH", answers.read(6))
            assert (echoed, answers.read(length)[1] & 127) == (transaction, function)
        client.sendall(b"GET / H")
        assert answers.read() == b""


def test_a_client_that_leaves_connections_behind_can_still_connect(rig):
    with ExitStack() as stack:
        left = [stack.enter_context(connect(rig, "127.0.0.2")) for _ in range(8)]
        assert stack.enter_context(closing(ModbusPlc(rig.port, "127.0.0.2"))).read()["ready"]
        assert left[0].recv(1) == b""


def test_a_port_in_use_is_a_clear_error(rig, tmp_path):
    with pytest.raises(LineguardError, match="Another program has that port"):
        running_station(tmp_path, modbus={"port": rig.port}).__enter__()


def test_a_stalled_client_holds_up_nobody(tmp_path):
    with line("modbus", tmp_path) as rig, stalled_modbus_client(rig.port):
        carry_parts(rig, 30)


def test_a_restart_leaves_no_ok_and_refuses_the_old_trigger(tmp_path):
    with line("modbus", tmp_path, source=CLEAN) as rig:
        rig.plc.arm()
        rig.plc.write(part_id="old", trigger=41)
        old = rig.plc.wait_for(result_ok=1)["result_sequence"]
    with line("modbus", tmp_path, source=CLEAN, settings={"port": rig.port}) as rig:
        rig.plc.write(controller_heartbeat=1, part_id="old", trigger=41)
        assert rig.plc.read()["trigger_refused"]
        now = wait_until(rig.plc.take)
        assert (now["result_trigger"], now["result_verdict"], now["result_ok"]) == (41, 3, 0)
        rig.plc.arm()
        rig.plc.write(part_id="new", trigger=42)
        rig.plc.wait_for(result_valid=1)
        rig.plc.write(acknowledge=old)
        assert rig.plc.read()["result_part_id"] == "new"


def test_a_dead_loop_withdraws_the_ok_and_still_answers_each_trigger(tmp_path, monkeypatch):
    revive, collect = threading.Event(), Inspector._collect
    with line("modbus", tmp_path, source=CLEAN, deadline_ms=1500) as rig:
        rig.plc.arm()
        rig.plc.write(trigger=1)
        rig.plc.wait_for(result_ok=1)
        monkeypatch.setattr(Inspector, "_collect", lambda *given: revive.wait() and collect(*given))
        try:
            rig.plc.write(trigger=2)
            dead = rig.plc.wait_for(ready=0, results_waiting=2)
            assert (dead["fault"], dead["result_ok"], dead["result_stale"]) == (1, 0, 1)
            rig.plc.take()
            late = rig.plc.read()
            assert (late["result_trigger"], late["result_verdict"], late["result_ok"]) == (2, 3, 0)
            assert late["heartbeat"] == dead["heartbeat"]
        finally:
            revive.set()
