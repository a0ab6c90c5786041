"""The channel to a server, with its credentials."""

import ipaddress
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import grpc

from learnd._api import SERVICE, Message, message_class

File: TypeAlias = str | os.PathLike[str] | None


class LearndError(Exception):
    """A call failed. `code` is the name of its gRPC status, such as "NOT_FOUND"."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return self.message


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _read(path: File, variable: str) -> bytes | None:
    path = path or os.environ.get(variable)
    return Path(path).read_bytes() if path else None


def _find_token(token: str | None, token_file: File) -> str:
    if token is None and (stored := _read(token_file, "LEARND_TOKEN_FILE")) is not None:
        token = stored.decode("utf-8-sig", errors="replace")
    token = (os.environ.get("LEARND_TOKEN", "") if token is None else token).strip()
    # gRPC's own error would quote the token.
    if not all("!" <= character <= "~" for character in token):
        raise ValueError("a token is one word of ASCII, as `learnd token add` prints it")
    return token


class Connection:
    def __init__(
        self,
        address: str | None,
        token: str | None,
        token_file: File,
        tls_ca: File,
        client_cert: File,
        client_key: File,
        server_name: str | None,
        tls: bool | None,
        timeout: float | None,
    ) -> None:
        self._address = address or os.environ.get("LEARND_SERVER") or "127.0.0.1:7070"
        authority = _read(tls_ca, "LEARND_TLS_CA")
        certificate = _read(client_cert, "LEARND_CLIENT_CERT")
        key = _read(client_key, "LEARND_CLIENT_KEY")
        if (certificate is None) != (key is None):
            raise ValueError("client_cert and client_key go together")
        server_name = server_name or os.environ.get("LEARND_SERVER_NAME")
        loopback = _is_loopback(self._address)
        if tls is None and (setting := os.environ.get("LEARND_TLS")):
            tls = setting.lower() not in ("false", "0", "no", "off")
        if tls is None:
            tls = not loopback or any(each is not None for each in (authority, key, server_name))

        options: dict[str, object] = {
            "grpc.max_receive_message_length": -1,
            # gRPC sends a call again if it crosses the server's closing of an old connection, and
            # so was never seen; but only if what it has sent fits here.
            "grpc.per_rpc_retry_buffer_size": 4 << 20,
            "grpc.enable_http_proxy": int(not loopback),
        }
        if server_name:
            options["grpc.ssl_target_name_override"] = server_name
        if tls:
            credentials = grpc.ssl_channel_credentials(authority, key, certificate)
            self._channel = grpc.secure_channel(self._address, credentials, list(options.items()))
        else:
            self._channel = grpc.insecure_channel(self._address, list(options.items()))
        token = _find_token(token, token_file)
        metadata = [("authorization", f"Bearer {token}")] if token else []
        self._settings = {"metadata": metadata, "timeout": timeout}
        self._methods = {method.name: self._bind(method) for method in SERVICE.methods}

    def _bind(self, method: Any) -> Any:
        """Predict is unary for speed. The wire lets any other call be made as a two-way stream."""
        bind = (
            self._channel.unary_unary if method.name == "Predict" else self._channel.stream_stream
        )
        return bind(
            f"/{SERVICE.full_name}/{method.name}",
            message_class(method.input_type).SerializeToString,
            message_class(method.output_type).FromString,
        )

    def close(self) -> None:
        self._channel.close()

    def predict(self, request: Message) -> Message:
        try:
            return self._methods["Predict"](request, **self._settings)
        except grpc.RpcError as error:
            raise self._translate(error) from None

    def call(self, method: str, requests: Iterator[Message]) -> Generator[Message, None, None]:
        """The replies. `requests` is read on another thread; if it raises, the call ends in the
        normal way, so that what was sent is answered, and the exception is then raised here."""
        failures: list[Exception] = []

        def guarded() -> Iterator[Message]:
            try:
                yield from requests
            except Exception as failure:
                failures.append(failure)

        replies = self._methods[method](guarded(), **self._settings)
        try:
            yield from replies
        except grpc.RpcError as error:
            failures.append(self._translate(error))
        finally:
            replies.cancel()
        if failures:
            raise failures[0]

    def _translate(self, error: Any) -> LearndError:
        message = error.details()
        if message.startswith("failed to connect"):
            message = (
                f"cannot connect to {self._address}; check the address, and that tls_ca and "
                f"client_cert suit the server ({message})"
            )
        return LearndError(message, error.code().name)
