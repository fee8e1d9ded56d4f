"""What must never end or hang the interpreter."""

import pytest
from programs import script

PLACES = pytest.mark.parametrize("where", ["cpu", "sim"])


def test_importing_loads_no_backend_and_no_other_package():
    script("""
        import sys
        assert not {"numpy", "torch", "paddle", "matplotlib"} & set(sys.modules)
        assert "libpolydev_" not in open("/proc/self/maps").read()
    """)


@PLACES
def test_objects_go_in_any_order_and_at_exit(where):
    script(
        """
        import atexit, random, numpy as np
        from polydev import device, distributed
        for seed in range(31):
            stream = device.Stream()
            with device.stream_guard(stream):
                tensor = polydev.zeros([1 << 16])
                with device.Graph() as graph:
                    tensor.copy_(polydev.rand([1 << 16]))
                graph.replay()
                task = distributed.all_reduce(tensor, sync_op=False)
                shared = polydev.from_dlpack(np.ones(1 << 16)).fill_(2)
            kept = [stream, tensor, tensor[1:], graph, task, stream.record_event(), shared]
            del stream, tensor, graph, task, shared
            distributed.destroy_process_group()
            random.Random(seed).shuffle(kept)
            while kept and seed < 30:
                kept.pop()
        atexit.register(lambda: polydev.zeros([3]).numpy())
        unfinished = device.Graph()
        unfinished.capture_begin()
        atexit.register(unfinished.reset)
        """,
        POLYDEV_DEVICE=where,
    )


@PLACES
def test_threads_work_on_through_exit(where):
    for _ in range(5):
        script(
            """
            import threading, time, numpy as np
            def work():
                polydev.device.set_stream(polydev.device.Stream())
                while True:
                    assert polydev.from_dlpack(np.ones(999)).to(None).fill_(3).numpy()[-1] == 3
            for _ in range(4):
                threading.Thread(target=work, daemon=True).start()
            time.sleep(0.1)
            """,
            POLYDEV_DEVICE=where,
        )


def test_a_forked_child_keeps_the_host_and_is_told_of_the_rest():
    script("""
        import multiprocessing
        host, remote = polydev.full([4], 5, place="cpu"), polydev.zeros([4], place="sim")
        host.numpy()
        def child():
            global remote
            assert host.numpy()[0] == 5 and host.fill_(6).numpy()[0] == 6
            try:
                remote.numpy()
            except polydev.UsedAfterForkError:
                del remote
                return
            raise AssertionError
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0 and remote.numpy()[0] == 0
    """)


@pytest.mark.parametrize(
    "wait",
    [
        "tensor.numpy()",
        "polydev.device.synchronize()",
        "stream.synchronize()",
        "stream.record_event().synchronize()",
        "polydev.distributed.init_parallel_env()",
    ],
)
def test_a_wait_lets_other_threads_run_and_answers_ctrl_c(wait):
    output = script(
        f"""
        import os, signal, threading, numpy
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tensor = polydev.zeros([4])
        stream = polydev.device.current_stream()
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {wait}
        except KeyboardInterrupt:
            print("interrupted", polydev.full([1], 2, place="cpu").numpy())
        """,
        POLYDEV_DEVICE="sim:0",
        POLYDEV_SIM_FAULTS="fill:hang",
        POLYDEV_RANK="0",
        POLYDEV_WORLD_SIZE="2",
        POLYDEV_TIMEOUT="1.5",  # Exit waits that long for the fill.
    )
    assert output == "interrupted [2.]\n"


def test_a_wait_on_another_thread_ends_by_the_timeout():
    program = """
        import concurrent.futures
        tensor = polydev.zeros([4])
        stream = polydev.device.current_stream()
        waits = [tensor.numpy, tensor.cpu, tensor.__dlpack__, polydev.device.synchronize,
                 stream.synchronize, stream.record_event().synchronize]
        with concurrent.futures.ThreadPoolExecutor(len(waits)) as pool:
            for future in [pool.submit(wait) for wait in waits]:
                assert isinstance(future.exception(), polydev.WaitTimeoutError), future.exception()
    """
    script(program, POLYDEV_DEVICE="sim:0", POLYDEV_SIM_FAULTS="fill:hang", POLYDEV_TIMEOUT="0.3")
