"""Calls in both directions over one stream."""

import contextlib
import io
import itertools
import logging
import queue
import struct
import threading
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args

from ccsync.errors import CcsyncError
from ccsync.far import wire
from ccsync.far.compression import Deflater, inflated
from ccsync.files.ssh import Stream, connection_lost
from ccsync.files.streams import ChunkReader
from ccsync.model import limits

log = logging.getLogger(__name__)

A = TypeVar("A")
R = TypeVar("R")

_HEADER = struct.Struct(">BBII")  # the sort of frame, the method, the call's number, and the size of the rest
_PARTS_IN_MEMORY = 8

Mode = Literal["call", "conversation", "stream", "post", "notice"]
"""How a method is called and answered.

A call is answered in its turn. During a conversation, the caller answers the other side's calls. A stream is answered
in parts, by a thread of its own. A post takes its turn, and has no answer. A notice has none, and is taken at once.
"""


class Method(Generic[A, R]):
    """Something that one side can ask of the other, with the types of its argument and of its result or parts."""

    all: "list[Method[Any, Any]]" = []  # noqa: RUF012

    def __init__(self, mode: Mode = "call") -> None:
        self.mode, self.number = mode, len(Method.all)
        Method.all.append(self)

    @cached_property
    def types(self) -> tuple[Any, ...]:
        return get_args(vars(self)["__orig_class__"])


class _Sort(IntEnum):
    REQUEST = 0
    PART = 1
    RESULT = 2
    FAILURE = 3
    SIGN_OF_LIFE = 4
    END = 5  # never sent: it wakes those who wait on a link that is lost


class _Frame(NamedTuple):
    sort: int
    method: int = 0
    call: int = 0
    data: bytes = b""


_Frames = queue.Queue[_Frame]


class Link:
    """One end. Any thread may call. Once the stream has ended, every call raises why."""

    def __init__(self, stream: Stream, peer: str, stall_seconds: float, received: bytes = b"") -> None:
        """`received` is what has been read from the stream already."""
        self.peer = peer
        self._stream, self._stall_seconds, self._received = stream, stall_seconds, received
        self._deflater, self._sending = Deflater(stream.write), threading.Lock()
        self._handlers: dict[int, Callable[[Any], Any]] = {}
        self._requests, self._stream_requests = _Frames(), _Frames()
        self._awaited: dict[int, _Frames] = {}
        self._numbers = itertools.count(1)
        self._failure: CcsyncError | None = None
        self._ending, self._ended = threading.Lock(), threading.Event()
        threading.Thread(target=self._show_signs_of_life, daemon=True).start()

    def start(self) -> None:
        """Begins to read. Call it once the handlers are in place."""
        for work in (self._read, self._answer_streams):
            threading.Thread(target=work, daemon=True).start()

    def close(self) -> None:
        self._end(lambda: connection_lost(self.peer, "it was closed"))

    def raise_if_lost(self) -> None:
        if self._failure:
            raise self._failure

    # Asking

    def call(self, method: Method[A, R], argument: A) -> R:
        with self._asking(method, argument) as answers:
            while (frame := answers.get()).sort == _Sort.REQUEST:
                self._answer(frame, (CcsyncError, OSError))  # anything else, such as Ctrl-C at a question, ends it
            result: R = self._value(frame, method)
            return result

    def stream(self, method: Method[A, R], argument: A) -> Iterator[R]:
        """Yields the parts of the answer. Read on promptly: all else on the link waits behind them."""
        with self._asking(method, argument) as answers:
            while (frame := answers.get()).sort != _Sort.RESULT:
                yield self._value(frame, method)

    def post(self, method: Method[A, None], argument: A) -> None:
        self._send(_Frame(_Sort.REQUEST, method.number, 0, wire.encode(argument)))

    def refusal(self, what: str) -> CcsyncError:
        """Ends the link, since the other side has sent what no ccsync would. Returns the error to raise."""
        hint = "Set CCSYNC_SFTP_ONLY=1 to do without it."
        return self._end(lambda: CcsyncError(f"the ccsync on {self.peer} has sent {what}", hint))

    @contextlib.contextmanager
    def _asking(self, method: Method[A, Any], argument: A) -> Iterator[_Frames]:
        number = next(self._numbers)
        answers = self._requests if method.mode == "conversation" else _Frames(_PARTS_IN_MEMORY)
        self._awaited[number] = answers
        try:
            self._send(_Frame(_Sort.REQUEST, method.number, number, wire.encode(argument)))
            yield answers
        except CcsyncError:
            raise
        except BaseException:
            if method.mode == "conversation":  # the other side would go on, and nobody would answer it
                self.close()
            raise
        finally:
            del self._awaited[number]
            while method.mode == "stream" and not answers.empty():  # the reader may be waiting for room
                answers.get()

    def _value(self, frame: _Frame, method: Method[Any, Any]) -> Any:
        if frame.sort == _Sort.END:
            self.raise_if_lost()
        if frame.sort == _Sort.FAILURE:
            raise self._decoded(frame, wire.Failure).error()
        return self._decoded(frame, method.types[1])

    def _decoded(self, frame: _Frame, kind: Any) -> Any:
        try:
            return wire.decode(frame.data, kind)
        except ValueError:
            raise self.refusal("a message that cannot be read") from None

    # Answering

    def handle(self, method: Method[A, R], handler: Callable[[A], R]) -> None:
        self._handlers[method.number] = handler

    def handle_stream(self, method: Method[A, R], handler: Callable[[A], Iterable[R]]) -> None:
        self._handlers[method.number] = handler

    def forget(self, *methods: Method[Any, Any]) -> None:
        for method in methods:
            self._handlers.pop(method.number, None)

    def serve(self) -> None:
        """Answers calls until the link has ended."""
        self._answer_all(self._requests)

    def _answer_streams(self) -> None:
        self._answer_all(self._stream_requests)

    def _answer_all(self, requests: _Frames) -> None:
        with contextlib.suppress(CcsyncError):  # only sending raises, and then the link has ended
            while (frame := requests.get()).sort != _Sort.END:
                self._answer(frame)

    def _answer(self, request: _Frame, errors: tuple[type[Exception], ...] = (Exception,)) -> None:
        """Runs the handler, and sends its result or one of these errors."""
        method, handler = Method.all[request.method], self._handlers.get(request.method)
        if handler is None:
            raise self.refusal("a request that is out of place")
        try:
            result = handler(self._decoded(request, method.types[0]))
            if method.mode == "stream":
                for part in result:
                    self._send(request._replace(sort=_Sort.PART, data=wire.encode(part)))
                result = None
            answer = request._replace(sort=_Sort.RESULT, data=wire.encode(result))
        except errors as error:
            self.raise_if_lost()
            log.debug("a request from %s has failed", self.peer, exc_info=True)
            answer = request._replace(sort=_Sort.FAILURE, data=wire.encode(wire.Failure.of(error)))
        if request.call:
            self._send(answer)

    # The stream

    def _send(self, frame: _Frame) -> None:
        self.raise_if_lost()
        with self._sending:
            try:
                self._deflater.send(_HEADER.pack(frame.sort, frame.method, frame.call, len(frame.data)), frame.data)
            except OSError:
                raise self._end(self._why_it_has_ended) from None
            except BaseException:  # it may have stopped inside a frame
                self.close()
                raise

    def _show_signs_of_life(self) -> None:
        """Lets the other side tell long work, or a user who is thinking, from a lid that has been closed."""
        with contextlib.suppress(CcsyncError):
            while not self._ended.wait(self._stall_seconds / 4):
                self._send(_Frame(_Sort.SIGN_OF_LIFE))

    def _read(self) -> None:
        pieces = itertools.chain(filter(None, [self._received]), iter(self._stream.read, b""))
        plain = io.BufferedReader(ChunkReader(inflated(lambda: next(pieces, b""))))
        try:
            while len(header := plain.read(_HEADER.size)) == _HEADER.size:
                sort, method, call, size = _HEADER.unpack(header)
                if sort >= _Sort.END or method >= len(Method.all) or size > limits.MESSAGE:
                    raise ValueError
                if len(data := plain.read(size)) == size:
                    self._deliver(_Frame(sort, method, call, data))
        except ValueError:
            self.refusal("a message that cannot be read")
        except CcsyncError:
            pass  # the link has ended already
        finally:
            self._end(self._why_it_has_ended)
            for waiting in {self._requests, self._stream_requests, *self._awaited.copy().values()}:
                waiting.put(_Frame(_Sort.END))

    def _deliver(self, frame: _Frame) -> None:
        if frame.sort != _Sort.REQUEST:
            if answers := self._awaited.get(frame.call):
                answers.put(frame)
        elif Method.all[frame.method].mode == "notice":
            self._answer(frame._replace(call=0))
        elif Method.all[frame.method].mode == "stream":
            self._stream_requests.put(frame)
        else:
            self._requests.put(frame)

    def _why_it_has_ended(self) -> CcsyncError:
        return self._stream.failure() or connection_lost(self.peer, "it closed the connection")

    def _end(self, why: Callable[[], CcsyncError]) -> CcsyncError:
        """Ends the link, unless that has happened. Returns the first reason."""
        with self._ending:
            if self._failure is None:
                self._failure = why()
                self._ended.set()
                self._stream.close()
            return self._failure
