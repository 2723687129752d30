"""A network cable on loopback that can be cut or frozen."""

import contextlib
import socket
import threading


class Cable:
    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.bytes_to_board = 0
        self.connections = 0
        self._trap = None
        self._frozen = set()
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def after(self, byte_count, action):
        """Call `action` once that many more bytes have gone to the board."""
        self._trap = (self.bytes_to_board + byte_count, action)

    def freeze(self):
        """Open connections pass nothing more, not even their end. New ones work."""
        self._frozen.update(self._sockets)

    def cut(self):
        for end in list(self._sockets):
            _hang_up(end)

    def close(self):
        _hang_up(self._listener)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                host, _ = self._listener.accept()
                self.connections += 1
                try:
                    board = socket.create_connection(("127.0.0.1", self._server_port))
                except OSError:
                    host.close()
                    continue
                self._sockets += [host, board]
                for source, sink in ((host, board), (board, host)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(source, sink, sink is board), daemon=True).start()

    def _pump(self, source, sink, to_board):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and source not in self._frozen:
                sink.sendall(data)
                self.bytes_to_board += len(data) if to_board else 0
                if to_board and self._trap and self.bytes_to_board > self._trap[0]:
                    (_, action), self._trap = self._trap, None
                    action()
        if source not in self._frozen:
            _hang_up(sink)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
