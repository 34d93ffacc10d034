"""The service's loopback port. Each connection has a thread, and asks one thing."""

import contextlib
import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable

import msgspec

from ccsync.model.names import is_id
from ccsync.service.client import Line, Message
from ccsync.service.events import Event
from ccsync.service.folder import Address
from ccsync.service.reach import what_is_out_of_reach
from ccsync.service.service import Service
from ccsync.service.status import OpenSession, Running
from ccsync.service.window import Window

log = logging.getLogger(__name__)

_FIRST_WORDS_SECONDS = 5


class Server(threading.Thread):
    def __init__(self, service: Service) -> None:
        super().__init__(daemon=True, name="server")
        self._service, self._socket = service, socket.create_server(("127.0.0.1", 0))
        self.address = Address(self._socket.getsockname()[1], secrets.token_hex(16), secrets.token_hex(16))
        self._answers: dict[str, Callable[[Message], object]] = {
            "event": self._answer_event,
            "status": self._tell_status,
            "check": self._check,
            "test": self._test,
            "settle": lambda _: service.settle(),
            "try again": self._try_again,
            "stop": lambda _: service.end(),
        }

    def run(self) -> None:
        while True:
            try:
                threading.Thread(target=self._serve, args=self._socket.accept()[:1], daemon=True).start()
            except OSError:
                log.debug("a connection was lost", exc_info=True)
                time.sleep(0.1)

    def _serve(self, connection: socket.socket) -> None:
        try:
            with contextlib.suppress(OSError), connection, contextlib.closing(Line(connection)) as line:
                password = str(line.receive(_FIRST_WORDS_SECONDS).get("password"))
                if self._service.is_ending or not secrets.compare_digest(ascii(password), ascii(self.address.password)):
                    return
                line.send({"reply": self.address.reply})
                question = line.receive(_FIRST_WORDS_SECONDS)
                if question["ask"] == "window":
                    self._serve_window(question["pid"], line)
                else:
                    line.send(msgspec.to_builtins(self._answers[question["ask"]](question) or {}))
        except Exception:
            log.exception("a question could not be answered")

    def _serve_window(self, pid: int, line: Line) -> None:
        windows = self._service.windows
        window = windows[pid] = Window(self._service, pid, line)
        try:
            self._service.note_hook("")
            window.run()
        finally:
            if windows.get(pid) is window:
                del windows[pid]

    def _answer_event(self, question: Message) -> object:
        event = msgspec.convert(question, Event)
        return self._service.events.answer(event) if is_id(event.session_id) else None

    def _tell_status(self, _: Message) -> Running:
        service, sessions = self._service, []
        news = service.news
        for client in (each for each in service.clients if each.is_attended and service.follows):
            window, behind = service.windows.get(client.pid), news.behind.get(client.session_id)
            obstacle = window.obstacle if window and behind else ""
            sessions.append(OpenSession(client.session_id, bool(window), behind.machine if behind else "", obstacle))
        error, hint = (news.error.message, news.error.hint) if news.error else ("", "")
        consent = list(service.puller.consent.values())
        return Running(
            os.getpid(), service.is_busy, news.time, error, hint, sessions, consent, service.events.last_name
        )

    def _check(self, question: Message) -> Message:
        news = self._service.check(question["session_id"], question["seconds"])
        return {"behind": sorted(news.behind), "error": news.error and news.error.message} if news else {}

    def _test(self, question: Message) -> Message:
        self._service.credentials.offer(question["credentials"])
        self._service.credentials.allow_another_try(is_asked_for=True)
        return {"errors": what_is_out_of_reach(self._service)}

    def _try_again(self, _: Message) -> None:
        self._service.credentials.allow_another_try(is_asked_for=True)
        self._service.tick()
        self._service.pusher.repeat_if_incomplete()
        self._service.try_again()
