"""`zpolicy serve`, through a client that packs arrays as openpi's does."""

import json
import subprocess

import msgpack
import numpy as np
import pytest
import zpolicy
from conftest import refusal, words_of
from slider import Slider
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect


@pytest.fixture(scope="module")
def server(seeing_run):
    with subprocess.Popen(
        words_of("serve", seeing_run[0], "--port", 0, "--json"), stdout=subprocess.PIPE
    ) as program:
        yield json.loads(program.stdout.readline())
        program.kill()


def link(server, key=None):
    headers = {"Authorization": f"Api-Key {key or server['api_key']}"}
    return connect(
        f"ws://127.0.0.1:{server['port']}", additional_headers=headers, compression=None, proxy=None
    )


def ask(socket, request):
    def packed(array):
        return {
            b"__ndarray__": True,
            b"data": array.tobytes(),
            b"dtype": array.dtype.str,
            b"shape": array.shape,
        }

    socket.send(msgpack.packb(request, default=packed))
    answer = socket.recv()
    if isinstance(answer, str):
        return answer
    answer = msgpack.unpackb(answer)
    array = answer["actions"]
    return answer | {"actions": np.frombuffer(array[b"data"], array[b"dtype"]).reshape(array[b"shape"])}


def test_its_chunks_are_the_policys_actions_however_the_request_names_its_parts(server, seeing_run):
    assert server["host"] == "127.0.0.1"
    spellings = [
        lambda seen: seen,
        lambda seen: {
            "observation/state": seen["state"].astype(float),
            "observation/front_image": seen["front"],
        },
        lambda seen: {
            "state": seen["state"].tolist(),
            "images": {"front": seen["front"].transpose(2, 0, 1)},
            "prompt": "go",
        },
    ]
    policy, env = zpolicy.Policy(seeing_run[0]), Slider()
    with link(server) as socket:
        metadata = msgpack.unpackb(socket.recv())
        assert metadata["action_horizon"] == policy.chunk == 6 and metadata["rate_hz"] == 10
        for spell in spellings:
            observation, _ = env.reset(seed=1)
            policy.reset()
            for chunk in range(3):
                answer = ask(socket, spell(observation) | {"reset": chunk == 0})
                for action in answer["actions"]:
                    np.testing.assert_array_equal(action, policy.act(observation))
                    observation, *_ = env.step(action)
        held = ask(socket, {"state": observation["state"]})
        assert (
            "front is missing" in held["held"]
            and (held["actions"] == action).all()
            and len(held["actions"]) == 6
        )


def test_a_bad_request_is_explained_and_the_server_goes_on(server):
    observation, _ = Slider().reset(seed=0)
    with link(server) as socket:
        socket.recv()
        assert "has 3 numbers" in ask(socket, observation | {"state": [1, 2, 3]})
        assert "uint8" in ask(socket, observation | {"front": observation["front"] / 255})
        assert "The request has joints, front" in ask(
            socket, {"joints": [0, 0], "front": observation["front"]}
        )
        assert "no dictionary" in ask(socket, [1])
        for bytes_ in b"\x81", b"\x91" * 100_000:
            socket.send(bytes_)
            assert "no msgpack" in socket.recv()
        assert ask(socket, observation)["held"] is None
        with pytest.raises(ConnectionClosed):
            socket.send(bytes(33 << 20))
            assert "32 MiB" in socket.recv()
            socket.recv()
    with link(server) as socket:
        assert socket.recv()


def test_it_needs_its_key_and_a_free_port(server, seeing_run):
    with pytest.raises(InvalidStatus, match="401"):
        link(server, "another")
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"ws://127.0.0.1:{server['port']}", proxy=None)
    assert "Choose another" in refusal("serve", seeing_run[0], "--port", server["port"])
