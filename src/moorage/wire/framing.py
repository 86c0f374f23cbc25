"""The messages of an open WebSocket, without any I/O."""

from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Protocol, Side

MAX_MESSAGE_BYTES = 4 * 1024**2

_NORMAL_CLOSURE = CloseCode.NORMAL_CLOSURE.to_bytes(2)


class Framing:
    """Making frames keeps no state, so one thread may send while another receives."""

    def __init__(self, *, is_client: bool) -> None:
        side = Side.CLIENT if is_client else Side.SERVER
        self._parser = Protocol(side, max_size=MAX_MESSAGE_BYTES)
        self._is_client = is_client
        self._parts: list[bytes] = []
        self.has_ended = False

    def message(self, data: bytes) -> bytes:
        return self._frame(Opcode.BINARY, data)

    def heartbeat(self) -> bytes:
        """It needs no answer, which a peer that is held up by its reader could not give."""
        return self._frame(Opcode.PONG, b"")

    def farewell(self) -> bytes:
        return self._frame(Opcode.CLOSE, _NORMAL_CLOSURE)

    def feed(self, data: bytes) -> tuple[list[bytes], bytes]:
        """The messages that are now whole, and what must be sent back. Empty data is the end."""
        self._parser.receive_data(data)
        messages = []
        for frame in self._parser.events_received():
            assert isinstance(frame, Frame)
            if frame.opcode in (Opcode.BINARY, Opcode.TEXT, Opcode.CONT):
                self._parts.append(bytes(frame.data))
                if frame.fin:
                    messages.append(b"".join(self._parts))
                    self._parts.clear()
        self.has_ended = bool(not data or self._parser.close_rcvd or self._parser.parser_exc)
        return messages, b"".join(self._parser.data_to_send())

    def _frame(self, opcode: Opcode, data: bytes) -> bytes:
        return Frame(opcode, data).serialize(mask=self._is_client)
