"""Runs tests in long-lived worker processes.

A framework takes its device once in a process, and a collective needs several ranks, so such tests
cannot run in pytest's own process. pytest still collects, selects and counts each of them. The tests
of one file and one backend then share a set of workers, which run them one at a time, on request.

A file asks for that with `pytestmark = pytest.mark.in_workers`, whose arguments are all optional:

    ranks      how many workers run each test; the test passes only if it does so in all of them
    launcher   a function that gives the arguments with which Python starts those workers
    variables  a function that gives the workers' environment variables for a backend

Run as a script, this file is one worker: a second pytest, which has collected the same file.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from multiprocessing import connection
from pathlib import Path

import pytest

ADDRESS = os.environ.get("POLYDEV_TEST_WORKERS")  # It is set only in a worker.
PATIENCE = 600  # In seconds. The first test may compile an adapter.


class Workers:
    """The processes that run one file's tests on one backend."""

    def __init__(self, path, backend, ranks=1, launcher=list, variables=lambda _: {}):
        from installing import install_plugin  # noqa: PLC0415 - A worker lacks its path at first.

        install_plugin(backend)
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "output")
        address = str(self._log.with_name("socket"))
        environment = os.environ | variables(backend) | {"POLYDEV_TEST_WORKERS": address}
        self._server = socket.create_server(address, family=socket.AF_UNIX)
        self._ranks = ranks
        self._links = []
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, *launcher(), __file__, path],
                cwd=self._folder.name,
                env=environment,
                stdout=log,
                stderr=log,
            )

    def _fail(self, why):
        pytest.fail(f"{why}\n{self._log.read_text(errors='replace')[-5000:]}", pytrace=False)

    def _next_ready(self, sources):
        deadline = time.monotonic() + PATIENCE
        while not (ready := connection.wait(sources, 0.1)):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._fail("the workers ended, or did not answer")
        return ready[0]

    def run(self, name):
        while len(self._links) < self._ranks:
            accepted, _ = self._next_ready([self._server]).accept()
            self._links.append(connection.Connection(accepted.detach()))
        for link in self._links:
            link.send(name)
        waiting = list(self._links)
        while waiting:
            waiting.remove(link := self._next_ready(waiting))
            try:
                problems = link.recv()
            except (EOFError, OSError):
                problems = ["a worker died"]
            if problems:
                self._fail("\n".join(problems))

    def finish(self):
        """Lets the workers exit, which they must do cleanly."""
        for link in self._links:
            link.send(None)
        if self._process.wait(PATIENCE) != 0:
            self._fail(f"the workers ended with the status {self._process.returncode}")

    def stop(self):
        self._process.terminate()  # A launcher passes the signal on.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(40)
        self._process.kill()
        for resource in (*self._links, self._server):
            resource.close()
        self._folder.cleanup()


class WorkersTest(pytest.Item):
    """Stands in pytest's own process for a test that the workers run."""

    def __init__(self, *, test, dispatcher, **arguments):
        super().__init__(**arguments)
        self.test = test
        self.dispatcher = dispatcher
        self.key = (test.path, test.callspec.params["backend"])
        self.is_last = True  # Of the consecutive tests that have this key.

    def reportinfo(self):
        return self.test.reportinfo()

    def runtest(self):
        self.dispatcher.run(self)


class Dispatcher:
    """The plugin of pytest's own process."""

    def __init__(self):
        self._workers = None

    @pytest.hookimpl(trylast=True)  # After selecting, and after sorting by backend.
    def pytest_collection_modifyitems(self, items):
        previous = None
        for index, test in enumerate(items):
            if not test.get_closest_marker("in_workers"):
                previous = None
                continue
            item = WorkersTest.from_parent(test.parent, name=test.name, test=test, dispatcher=self)
            if previous and previous.key == item.key:
                previous.is_last = False
            items[index] = previous = item

    def run(self, item):
        options = item.test.get_closest_marker("in_workers").kwargs
        self._workers = self._workers or Workers(*item.key, **options)
        try:
            self._workers.run(item.name)
            if not item.is_last:
                return
            self._workers.finish()
        except BaseException:  # The ranks may be out of step, so the next test gets new ones.
            self.pytest_sessionfinish()
            raise
        self.pytest_sessionfinish()

    def pytest_sessionfinish(self):
        if self._workers:
            self._workers.stop()
        self._workers = None


class Worker:
    """The plugin of a worker."""

    def __init__(self):
        self._problems = []

    def pytest_runtest_logreport(self, report):
        if not report.passed:
            self._problems += [report.longreprtext, report.capstdout, report.capstderr]

    def pytest_runtestloop(self, session):
        tests = {test.name: test for test in session.items}
        with connection.Client(ADDRESS) as link:
            while name := link.recv():
                # Naming another test as the next one keeps the session's fixtures.
                other = next(test for test in session.items if test is not tests[name])
                session.config.hook.pytest_runtest_protocol(item=tests[name], nextitem=other)
                link.send(self._problems)
                self._problems = []
        return True


def plugin():
    return Worker() if ADDRESS else Dispatcher()


if __name__ == "__main__":
    sys.exit(pytest.main(["-q", "--tb=short", "--basetemp", f"tmp{os.getpid()}", sys.argv[1]]))
