"""A PLC's side of each interface, on other people's clients, and a real Mosquitto.

The Modbus client takes its register map from the manual, so the manual is tested too.
"""

import getpass
import json
import re
import shutil
import signal
import socket
import subprocess
import threading
from collections import defaultdict, deque
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from asyncua import ua
from asyncua.sync import Client
from paho.mqtt import client as paho
from pymodbus.client import ModbusTcpClient

from tests.edge_app.station.rig import PATIENCE, running_station, simulator, wait_until

HOST = "127.0.0.1"
PASSWORD = "not-a-real-password"
MANUAL = (Path(__file__).parents[4] / "docs" / "plant.md").read_text()
MAP = {
    name: (int(address), kind, int(size) // 2 if size else 1 + (kind in ("long", "int32")))
    for address, name, kind, size in re.findall(
        r"^\| (\d+) \| `(\w+)` \| (\w+) ?(\d*) \|", MANUAL, re.MULTILINE
    )
}


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class Refused(Exception):
    pass


class Plc:
    def wait_for(self, **expected):
        return wait_until(lambda: expected.items() <= (now := self.read()).items() and now)

    def arm(self):
        wait_until(lambda: self.write(trigger=0) or self.read().get("trigger_ready"))

    def take(self):
        """The next result, acknowledged, or None."""
        now = self.read()
        if now["result_valid"]:
            self.write(acknowledge=now["result_sequence"])
            return now
        return None


class ModbusPlc(Plc):
    def __init__(self, port, source=HOST):
        self.client = ModbusTcpClient(
            HOST, port=port, timeout=PATIENCE, retries=0, source_address=(source, 0)
        )
        assert self.client.connect()

    def close(self):
        self.client.close()

    def read(self):
        words = [
            word
            for start, count in ((0, 121), (121, 125), (246, 94), (340, 76))
            for word in self.client.read_holding_registers(start, count=count).registers
        ]
        values = {}
        for name, (address, kind, size) in MAP.items():
            content = b"".join(word.to_bytes(2, "big") for word in words[address : address + size])
            text = kind == "text"
            values[name] = (
                content.rstrip(b"\0").decode()
                if text
                else int.from_bytes(content, "big", signed=kind.startswith("int"))
            )
        return values

    def write(self, **commands):
        for name in sorted(commands, key=lambda name: name == "trigger"):
            reply = self.client.write_registers(MAP[name][0], self.words(name, commands[name]))
            if reply.isError():
                raise Refused(reply.exception_code)

    def words(self, name, value):
        _, kind, size = MAP[name]
        if kind == "text":
            content = value.encode().ljust(2 * size, b"\0")
        else:
            content = int(value).to_bytes(2 * size, "big", signed=value < 0)
        return [int.from_bytes(content[i : i + 2], "big") for i in range(0, len(content), 2)]


class OpcUaPlc(Plc):
    def __init__(self, port, user="plc", password=PASSWORD, security=None):
        self.client = Client(f"opc.tcp://{HOST}:{port}", timeout=PATIENCE)
        try:
            if user:
                self.client.set_user(user)
                self.client.set_password(password)
            if security:
                self.client.set_security_string(security)
            self.client.connect()
        except BaseException:
            self.client.tloop.stop()
            raise
        index = self.client.get_namespace_index("urn:lineguard")
        self.nodes = {name: self.client.get_node(ua.NodeId(name, index)) for name in MAP}

    def close(self):
        self.client.disconnect()

    def read(self):
        return dict(zip(self.nodes, self.client.read_values(self.nodes.values()), strict=True))

    def write(self, **commands):
        types = {"flag": "Boolean", "word": "UInt16", "long": "Int32", "text": "String"}
        types |= {"int16": "Int16", "int32": "Int32"}
        self.write_variants(
            {k: ua.Variant(v, ua.VariantType[types[MAP[k][1]]]) for k, v in commands.items()}
        )

    def write_variants(self, variants):
        """In one Write request."""
        writes = [
            ua.WriteValue(self.nodes[name].nodeid, ua.AttributeIds.Value, Value=ua.DataValue(value))
            for name, value in variants.items()
        ]
        try:
            request = self.client.aio_obj.uaclient.write(ua.WriteParameters(writes))
            for status in self.client.tloop.post(request):
                status.check()
        except ua.UaStatusCodeError as error:
            raise Refused(error.code) from error


class MqttPlc(Plc):
    """Its session lasts, so the broker keeps its results while it is away."""

    def __init__(self, port, name="plc", password=None, ca=None):
        self.name, self.status, self.results = name, {}, deque()
        self.others = defaultdict(list)  # by the topic's last level
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, False)
        if password:
            client.username_pw_set(name, password)
        if ca:
            client.tls_set(str(ca))
        client.on_message = self._hear
        client.on_connect = lambda *_: client.subscribe("lineguard/rig/+", 1)
        subscribed = []
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.reconnect_delay_set(0.1, 0.1)
        client.connect(HOST, port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        wait_until(lambda: subscribed)

    def _hear(self, client, userdata, message):
        if message.topic.endswith("/status"):
            self.status = json.loads(message.payload)
        elif message.topic.endswith("/result"):
            self.results.append(json.loads(message.payload))
        else:
            self.others[message.topic.rpartition("/")[2]].append(json.loads(message.payload))

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def read(self):
        return self.status

    def write(self, **commands):
        self.publish(json.dumps(commands))

    def publish(self, payload, retain=False):
        topic = f"lineguard/rig/command/{self.name}"
        self.client.publish(topic, payload, 1, retain).wait_for_publish(PATIENCE)

    def take(self):
        return self.results.popleft() if self.results else None


class Broker:
    def __init__(self, folder, *lines):
        self.program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
        if not self.program:
            pytest.skip("Mosquitto is not installed")
        self.port, self.config = free_port(), folder / "mosquitto.conf"
        settings = [
            f"user {getpass.getuser()}",
            f"listener {self.port} {HOST}",
            "persistence true",
            f"persistence_location {folder}/",
            "set_tcp_nodelay true",
            "max_queued_messages 100000",
            *(lines or ["allow_anonymous true"]),
        ]
        self.config.write_text("\n".join(settings) + "\n")
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [self.program, "-c", self.config], stderr=subprocess.DEVNULL
        )

        def listening():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex((HOST, self.port)) == 0

        wait_until(listening)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def close(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def line(interface, folder, mode="parts", settings=(), **config):
    """A real station and the PLC that controls it, as `rig` and `rig.plc`."""
    config.setdefault("source", simulator(frame_rate=200, defect_rate=0.3))
    with ExitStack() as stack:
        broker = stack.enter_context(closing(Broker(folder))) if interface == "mqtt" else None
        port = broker.port if broker else dict(settings).get("port") or free_port()
        plc, own = {
            "modbus": (ModbusPlc, {"controllers": [HOST]}),
            "opcua": (OpcUaPlc, {"controllers": ["plc"], "users": {"plc": PASSWORD}}),
            "mqtt": (MqttPlc, {"controllers": ["plc"], "host": HOST}),
        }[interface]
        config[interface] = {"port": port, "timeout": 600, **own, **dict(settings)}
        early = broker and stack.enter_context(closing(plc(port)))
        rig = stack.enter_context(running_station(folder, mode=mode, **config))
        rig.port, rig.broker = port, broker
        rig.plc = early or stack.enter_context(closing(plc(port)))
        if broker:
            rig.plc.wait_for(online=True)
        yield rig


def carry_parts(rig, count, ahead=8):
    """Trigger parts, some ahead of their results, and check each against the station's own."""
    plc, results, triggered = rig.plc, [], 0
    plc.arm()
    while len(results) < count:
        while triggered < min(len(results) + ahead, count):
            triggered += 1
            plc.write(part_id=f"pièce-{triggered}", trigger=triggered)
        results.append(wait_until(plc.take))
    codes = {"PASS": 1, "REJECT": 2, "NOT_INSPECTED": 3, "REVIEW": 4}
    wait_until(lambda: len(rig.outcomes) >= count)
    assert [
        (r["result_part_id"], r["result_sequence"], r["result_verdict"], r["result_ok"])
        for r in results
    ] == [(o.part_id, o.sequence, codes[o.verdict.value], o.ok) for o in rig.outcomes]
    assert sorted((r["result_trigger"], r["result_part_id"]) for r in results) == [
        (number, f"pièce-{number}") for number in range(1, count + 1)
    ]
    return results


def certificate(folder, name):
    """Run the manual's own command, for this machine's loopback address."""
    command = re.search(r"^openssl req.*?clientAuth\"", MANUAL, re.MULTILINE | re.DOTALL)[0]
    command = command.replace("opcua.", f"{name}.").replace("192.168.10.5", HOST)
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem", folder / f"{name}.key"


@contextmanager
def stalled_modbus_client(port):
    """It asks and asks, and never reads an answer."""
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.connect((HOST, port))
        client.setblocking(False)
        client.send(bytes.fromhex("0001 0000 0006 01 03 0000 007d") * 50_000)
        yield


@contextmanager
def stalled_opcua_client(port):
    """It subscribes to every signal, and then its own loop freezes."""
    with closing(OpcUaPlc(port)) as plc:
        handler = SimpleNamespace(datachange_notification=lambda *_: None)
        subscription = plc.client.create_subscription(10, handler)
        for node in plc.nodes.values():
            subscription.subscribe_data_change(node)
        thaw = threading.Event()
        plc.client.tloop.loop.call_soon_threadsafe(thaw.wait)
        try:
            yield
        finally:
            thaw.set()


@contextmanager
def stalled_broker(broker):
    broker.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        broker.process.send_signal(signal.SIGCONT)
