"""The kernel's guard under `evalkit.score`, whose caller's process must stay as it was."""

from tests.guard.kit import needs_kernel, write_suite

pytestmark = needs_kernel


def call(project, code):
    project.write("caller.py", code)
    finished = project.forked("caller.py")
    assert finished.code == 0, finished.text


def test_the_run_is_sealed_and_the_caller_is_not(project, listener):
    write_suite(project, dict.fromkeys(("child", "c_connect", "forked_c", "pooled", "looped"), listener.port))
    project.write(
        "agent.py",
        project.read("agent.py")
        + f"""
import asyncio
from concurrent.futures import ThreadPoolExecutor

command("true")
POOL, LOOP = ThreadPoolExecutor(1), asyncio.new_event_loop()
POOL.submit(int).result()
threading.Thread(target=LOOP.run_forever, daemon=True).start()
pooled = lambda port: POOL.submit(c_connect, port).result()

async def connect():
    c_connect({listener.port})

looped = lambda _: asyncio.run_coroutine_threadsafe(connect(), LOOP).result()
""",
    )
    call(
        project,
        f"""
        import os, pathlib, evalkit

        def status():
            lines = pathlib.Path("/proc/thread-self/status").read_text().splitlines()
            return [line for line in lines if line.startswith(("Seccomp", "NoNewPrivs"))]

        before = status()
        for _ in range(2):
            suite = evalkit.score().to_json()["suites"][0]
            assert suite["verdict"] == "invalid" and len(suite["unscored"]) == 5, suite
        assert status() == before

        import agent
        for way in (agent.c_connect, agent.child, agent.pooled):
            way({listener.port})
        agent.POOL.submit(agent.child, {listener.port}).result()
        try:
            raise AssertionError(os.waitpid(-1, os.WNOHANG))
        except ChildProcessError:
            pass
        """,
    )
    assert listener.visits() == 4


def test_a_child_that_the_import_starts_is_sealed(project, listener):
    write_suite(project, {"command": "true"})
    project.write("agent.py", project.read("agent.py") + f"\nhiding(child, {listener.port})\n")
    call(project, "import evalkit; assert 'which tried to reach' in evalkit.score().to_json()['reasons'][0]")
    assert listener.visits() == 0


def test_threads_that_a_live_run_left_are_sealed_for_a_replay(project, listener):
    write_suite(project, {"c_connect": listener.port})
    call(
        project,
        """
        from concurrent.futures import ThreadPoolExecutor
        import agent, evalkit

        pool = ThreadPoolExecutor(1)

        async def in_loop(text):
            return agent.run(text)

        for target in (in_loop, lambda text: pool.submit(agent.run, text).result()):
            assert evalkit.score(target=target, live=True).exit_code == 0
            assert evalkit.score(target=target).exit_code == 2
        """,
    )
    assert listener.visits() == 2


def test_a_pool_of_processes_that_is_older_than_the_replay_gets_no_work(project, listener):
    write_suite(project, {"python": listener.port})
    call(
        project,
        """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        import agent, evalkit

        context = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(1, context) as executor, context.Pool(1) as pool:
            executor.submit(int).result()
            for target in (
                lambda text: executor.submit(agent.run, text).result(),
                lambda text: pool.apply(agent.run, [text]),
            ):
                assert "started before this replay" in evalkit.score(target=target).to_json()["reasons"][0]
        """,
    )
    assert listener.visits() == 0
