"""Run as a script: answers each request on stdin with what onnxruntime gives, or with its error as text."""

import faulthandler
import os
import pickle
import sys
from typing import Any


def main(path: str, deadline: float) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the library prints must not land among the replies.
    session: Any = None
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        feed = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(2 * deadline, exit=True)  # In case pytest is no longer there to end a hang.
        try:
            if session is None:
                import onnxruntime

                session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
                reply: Any = [(edge.name, edge.shape, edge.type) for edge in session.get_inputs()]
            else:
                reply = session.run(None, feed)
        except Exception as error:  # onnxruntime's errors share no base class.
            reply = str(error)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
