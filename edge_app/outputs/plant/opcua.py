"""An OPC UA server with one variable for each signal."""

import hmac
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.address_space import AddressSpace, AttributeService
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_session import InternalSession
from asyncua.server.user_managers import UserManager
from cryptography import x509

from edge_app.outputs.plant.handshake import Client, NotAllowed
from edge_app.outputs.plant.server import PolledServer
from edge_app.outputs.plant.settings import OpcUaSettings
from edge_app.outputs.plant.signals import (
    COMMANDS,
    GRADE,
    RESULT,
    STATUS,
    BadCommand,
    Kind,
    Signal,
    Value,
    WrongType,
)
from edge_app.station.state import Controls
from edge_app.system.errors import LineguardError

NAMESPACE = "urn:lineguard"
MAX_CONNECTIONS = 32
MAX_MESSAGE_BYTES = 1 << 20

_SIGNALS = STATUS | RESULT | COMMANDS | GRADE
_TYPES = {
    Kind.FLAG: ua.VariantType.Boolean,
    Kind.WORD: ua.VariantType.UInt16,
    Kind.LONG: ua.VariantType.Int32,
    Kind.TEXT: ua.VariantType.String,
    Kind.INT16: ua.VariantType.Int16,
    Kind.INT32: ua.VariantType.Int32,
}
_ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
_REFUSALS = {
    NotAllowed: ua.StatusCodes.BadUserAccessDenied,
    WrongType: ua.StatusCodes.BadTypeMismatch,
    BadCommand: ua.StatusCodes.BadOutOfRange,
}
_ANONYMOUS = User()
_NodeAttributes = ua.ObjectAttributes | ua.VariableAttributes


class _Role(NamedTuple):
    node_class: ua.NodeClass
    definition: int
    reference: int  # from its parent


_OBJECT = _Role(ua.NodeClass.Object, ua.ObjectIds.BaseObjectType, ua.ObjectIds.Organizes)
_FOLDER = _Role(ua.NodeClass.Object, ua.ObjectIds.FolderType, ua.ObjectIds.HasComponent)
_VARIABLE = _Role(
    ua.NodeClass.Variable, ua.ObjectIds.BaseDataVariableType, ua.ObjectIds.HasComponent
)


class _Logins(UserManager):
    def __init__(self, settings: OpcUaSettings) -> None:
        self._settings = settings

    def get_user(
        self,
        iserver: InternalServer,
        username: str | None = None,
        password: str | None = None,
        certificate: Any = None,
    ) -> User | None:
        if self._settings.certificate and not certificate:  # an open channel is for discovery only
            return None
        if not self._settings.users:
            return User(UserRole.User, "anonymous")
        expected = self._settings.users.get(username or "")
        given = (password or "").encode()
        if expected and hmac.compare_digest(expected.get_secret_value().encode(), given):
            return User(UserRole.User, username)
        return None


class _Internals(InternalServer):
    def lookup_external_session(self, auth_token: ua.NodeId) -> InternalSession | None:
        """A new connection gets a new session, never an old one's rights or queued values."""
        session = super().lookup_external_session(auth_token)
        return None if session and session.is_activated() else session


class _Attributes(AttributeService):
    """Hands each client's request to `on_write` whole, and stores nothing itself."""

    def __init__(
        self, space: AddressSpace, on_write: Callable[[list[ua.WriteValue], str], Any]
    ) -> None:
        super().__init__(space)
        self._on_write = on_write

    async def write(
        self, params: ua.WriteParameters, user: User = _ANONYMOUS
    ) -> list[ua.StatusCode]:
        if user.role is UserRole.Admin:  # the server itself
            return await super().write(params, user)
        code = await self._on_write(params.NodesToWrite, user.name or "")
        return [ua.StatusCode(code)] * len(params.NodesToWrite)


class OpcUaServer(PolledServer):
    def __init__(self, controls: Controls, settings: OpcUaSettings) -> None:
        super().__init__("opcua", controls, settings)
        self._settings = settings
        self._shown: dict[str, Value] = {}

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        logging.getLogger("asyncua.server").setLevel(logging.CRITICAL)  # it logs tracebacks
        self._server = server = Server(_Internals(_Logins(self._settings)))
        server.iserver.attribute_service = _Attributes(server.iserver.aspace, self._write)
        server.iserver.max_connections = MAX_CONNECTIONS
        server.limits.max_message_size = MAX_MESSAGE_BYTES
        server.limits.max_chunk_count = MAX_MESSAGE_BYTES // server.limits.max_recv_buffer + 1
        uri = await self._secure(server)
        await server.init()
        name, release = self._controls.state().name, version("lineguard")
        server.set_server_name(f"lineguard {name}")
        await server.set_application_uri(uri)
        await server.set_build_info(
            NAMESPACE, "lineguard", "lineguard", release, release, datetime.now(timezone.utc)
        )
        host, port = self._settings.host, self._settings.port
        server.set_endpoint(f"opc.tcp://{f'[{host}]' if host.version == 6 else host}:{port}/")
        await self._add_variables(server)
        async with server:
            self._handshake.listen(self._wake)
            yield

    async def _secure(self, server: Server) -> str:
        """Returns the application's URI, which clients expect to find in its certificate."""
        settings, uri = self._settings, f"urn:{socket.gethostname()}:lineguard"
        token = ua.UserNameIdentityToken if settings.users else ua.AnonymousIdentityToken
        server.set_identity_tokens([token])
        if not (settings.certificate and settings.private_key):
            server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
            return uri
        server.set_security_policy(_ENCRYPTED)
        try:
            await server.load_certificate(settings.certificate, _format(settings.certificate))
            await server.load_private_key(settings.private_key, None, _format(settings.private_key))
            certificate = server.iserver.certificate
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
            uri = names.value.get_values_for_type(x509.UniformResourceIdentifier)[0]
            if certificate.public_key() != server.iserver.private_key.public_key():
                raise ValueError("they are not a pair")
        except (OSError, ValueError, TypeError, IndexError, x509.ExtensionNotFound) as error:
            raise LineguardError(
                f"opcua cannot use {settings.certificate} and {settings.private_key}: {error}. "
                "It needs a certificate with a URI in its subjectAltName, and its unencrypted key."
            ) from error
        return uri

    async def _add_variables(self, server: Server) -> None:
        """By the standard's AddNodes: asyncua's shortcuts differ between JetPack's 2 and 3."""
        self._namespace = await server.register_namespace(NAMESPACE)
        root = self._item("lineguard", server.nodes.objects.nodeid, _OBJECT, ua.ObjectAttributes())
        items = [root]
        folders = {"Status": STATUS, "Result": RESULT, "Commands": COMMANDS, "Grade": GRADE}
        for title, signals in folders.items():
            items.append(self._item(title, root.RequestedNewNodeId, _FOLDER, ua.ObjectAttributes()))
            items += [
                self._item(name, self._node(title), _VARIABLE, _scalar(signal, signals is COMMANDS))
                for name, signal in signals.items()
            ]
        for added in await server.iserver.isession.add_nodes(items):
            added.StatusCode.check()

    def _item(
        self, name: str, parent: ua.NodeId, role: _Role, attributes: _NodeAttributes
    ) -> ua.AddNodesItem:
        attributes.DisplayName = attributes.Description = ua.LocalizedText(name)
        item = ua.AddNodesItem()
        item.RequestedNewNodeId, item.ParentNodeId = self._node(name), parent
        item.BrowseName = ua.QualifiedName(name, self._namespace)
        item.NodeClass, item.NodeAttributes = role.node_class, attributes
        item.TypeDefinition = ua.NodeId(ua.Int32(role.definition))
        item.ReferenceTypeId = ua.NodeId(ua.Int32(role.reference))
        return item

    def _node(self, name: str) -> ua.NodeId:
        return ua.NodeId(ua.String(name), ua.Int16(self._namespace))

    async def _refresh(self) -> None:
        """Nothing here waits, so one read or one notification sees one snapshot."""
        now = ua.DateTime.now(timezone.utc)
        for name, value in (self._handshake.snapshot() | self._handshake.written).items():
            if self._shown.get(name) != value:
                self._shown[name] = value
                variant = ua.Variant(value, _TYPES[_SIGNALS[name].kind])
                await self._server.write_attribute_value(
                    self._node(name),
                    ua.DataValue(variant, SourceTimestamp=now, ServerTimestamp=now),
                )

    async def _write(self, writes: list[ua.WriteValue], user: str) -> int:
        values = {}
        for write in writes:
            node, given = write.NodeId, write.Value
            name = str(node.Identifier)
            known = name in COMMANDS and node == self._node(name)
            if not known or write.AttributeId != ua.AttributeIds.Value or write.IndexRange:
                return ua.StatusCodes.BadNotWritable
            value = given.Value.Value if given.Value else None
            is_text = COMMANDS[name].kind is Kind.TEXT
            values[name] = "" if value is None and is_text else value
        settings = self._settings
        client = Client(user, user in settings.controllers, user in settings.profile_clients)
        try:
            self._handshake.write(client, values)
        except (NotAllowed, BadCommand) as error:
            self._complaints.log(error)
            return _REFUSALS[type(error)]
        await self._refresh()
        return ua.StatusCodes.Good


def _scalar(signal: Signal, writable: bool) -> ua.VariableAttributes:
    kind, attributes = _TYPES[signal.kind], ua.VariableAttributes()
    attributes.Value = ua.Variant(signal.zero, kind)
    attributes.DataType = ua.NodeId(ua.Int32(kind.value))
    attributes.ValueRank, attributes.ArrayDimensions = ua.ValueRank.Scalar, None
    access = ua.AccessLevel.CurrentRead.mask | writable * ua.AccessLevel.CurrentWrite.mask
    attributes.AccessLevel = attributes.UserAccessLevel = ua.Byte(access)
    return attributes


def _format(path: Path) -> str:
    return "pem" if b"-----BEGIN" in path.read_bytes() else "der"
