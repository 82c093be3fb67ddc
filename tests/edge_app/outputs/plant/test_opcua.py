import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest
from asyncua import Client, ua

from edge_app.system.errors import LineguardError
from tests.edge_app.outputs.plant.plcs import (
    PASSWORD,
    OpcUaPlc,
    Refused,
    carry_parts,
    certificate,
    free_port,
    line,
    stalled_opcua_client,
)
from tests.edge_app.station.rig import running_station


def test_encryption_logins_and_who_may_write(tmp_path):
    pem, key = certificate(tmp_path, "server")
    own, own_key = certificate(tmp_path, "client")
    own_key = own_key.rename(tmp_path / "client-key.pem")  # asyncua goes by the suffix
    security = f"Basic256Sha256,SignAndEncrypt,{own},{own_key}"
    settings = {
        "port": (port := free_port()),
        "certificate": pem.name,
        "private_key": key.name,
        "users": dict.fromkeys(["plc", "admin"], PASSWORD),
        "controllers": ["plc"],
    }
    with running_station(tmp_path, mode="parts", opcua=settings) as rig:
        for login in (
            {"security": None},
            {"security": security, "password": "a-wrong-password"},
            {"security": security, "user": None},
        ):
            with pytest.raises(ua.UaError):
                OpcUaPlc(port, **login)
        with closing(OpcUaPlc(port, "admin", security=security)) as reader:
            assert reader.read()["ready"]
            with pytest.raises(Refused, match=str(ua.StatusCodes.BadUserAccessDenied)):
                reader.write(trigger=0)
        with closing(OpcUaPlc(port, security=security)) as rig.plc:
            for command in ({"result_ok": True}, {"profile": "fnr-0.2"}, {"part_id": "x" * 65}):
                with pytest.raises(Refused):
                    rig.plc.write(**command)
            carry_parts(rig, 3)


def test_a_subscriber_hears_results_while_another_client_is_stalled(tmp_path):
    heard = []
    handler = SimpleNamespace(datachange_notification=lambda _, value, __: heard.append(value))
    with line("opcua", tmp_path) as rig, stalled_opcua_client(rig.port):
        carry_parts(rig, 20)
        subscription = rig.plc.client.create_subscription(10, handler)
        subscription.subscribe_data_change(rig.plc.nodes["result_part_id"])
        rig.plc.write(part_id="heard", trigger=99)
        rig.wait_until(lambda: "heard" in heard)


def test_a_wrong_type_and_a_wrong_value_are_told_apart(tmp_path):
    with line("opcua", tmp_path) as rig:
        for name, value, answer in (
            ("trigger", ua.Variant("7", ua.VariantType.String), "BadTypeMismatch"),
            ("trigger", ua.Variant(7.0, ua.VariantType.Double), "BadTypeMismatch"),
            ("part_id", ua.Variant(7, ua.VariantType.Int64), "BadTypeMismatch"),
            ("trigger", ua.Variant(70_000, ua.VariantType.Int64), "BadOutOfRange"),
        ):
            with pytest.raises(Refused, match=str(getattr(ua.StatusCodes, answer))):
                rig.plc.write_variants({name: value})


def test_a_new_connection_cannot_resume_a_session(tmp_path):
    async def resume(url, token):
        client = Client(url)
        await client.connect_sessionless()
        try:
            client.uaclient.session.restore_authentication_token(token)
            await client.uaclient.activate_session(ua.ActivateSessionParameters())
        finally:
            client.disconnect_socket()

    with line("opcua", tmp_path) as rig:
        first = rig.plc.client.aio_obj
        with pytest.raises(ua.uaerrors.BadSessionIdInvalid):
            asyncio.run(
                resume(first.server_url.geturl(), first.uaclient.session.authentication_token)
            )
        carry_parts(rig, 1)


def test_a_missing_certificate_is_a_clear_error(tmp_path):
    settings = {"port": free_port(), "certificate": "none.pem", "private_key": "none.key"}
    with pytest.raises(LineguardError, match=r"cannot use .*none\.pem"):
        running_station(tmp_path, opcua=settings).__enter__()
