"""A real Ray cluster of one node that never leaves loopback.

`ray start` will not do. Even with usage statistics and the dashboard off, its API server asks the clouds'
metadata addresses where it runs, and reports that statistics are off. So this node has no API server.
"""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory

ON_LOOPBACK = {
    # Otherwise Ray finds its own address by the route to a public name server, and listens there.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}


@contextmanager
def running_ray(cpus=2):
    """Yield the variables with which a command finds the cluster, and the folder of all that Ray stores."""
    inherited = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ}
    variables = ON_LOOPBACK | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    for _ in range(3):  # on a busy machine, the node can time out as it starts
        with (
            TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,  # short, for sockets
            subprocess.Popen(
                [sys.executable, "-P", __file__, folder, str(cpus)],
                env=inherited | variables | {"TMPDIR": folder},
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            ) as node,
        ):
            if address := node.stdout.readline().strip():
                assert address.startswith("127.0.0.1:")
                yield variables | {"RAY_ADDRESS": address}, folder
                return
    raise AssertionError("Ray did not start")


def _serve_until_input_ends(folder, cpus):
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class NodeWithoutApiServer(Node):
        def start_api_server(self, **_):
            pass

    assert "start_api_server" in Node.start_head_processes.__code__.co_names, "Ray has changed: read it anew"
    settings = RayParams(
        node_ip_address="127.0.0.1",
        temp_dir=folder,
        num_cpus=cpus,
        num_gpus=0,
        resources={"TPU": 0},  # a TPU that it found would be looked up in the cloud's metadata
        object_store_memory=100_000_000,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        dashboard_agent_listen_port=0,
    )
    node = NodeWithoutApiServer(settings, head=True)
    print(node.gcs_address, flush=True)
    sys.stdin.read()
    node.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)


if __name__ == "__main__":
    _serve_until_input_ends(sys.argv[1], int(sys.argv[2]))
