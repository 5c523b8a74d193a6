import json
import subprocess

from serving import MEMORY_API, bank_url, client_for, environment, server_process
from support import eventually


def recalled(http, number):
    body = {"query": f"locker L{number}", "budget": "low"}
    found = http.post(bank_url("b", "/memories/recall"), json=body).json()["results"]
    return f"locker L{number} is full" in [hit["text"] for hit in found]


def test_all_that_was_acknowledged_is_recalled_after_a_kill(tmp_path):
    with server_process(data_dir=tmp_path) as server, client_for(server.url) as http:
        assert f"{server.url}/docs" in server.output and "no LLM" in server.output
        for number in range(20):
            body = {"items": [{"content": f"locker L{number} is full"}], "async": number >= 5}
            http.post(bank_url("b", "/memories"), json=body).raise_for_status()
        server.process.kill()

    with server_process(data_dir=tmp_path) as server, client_for(server.url) as http:
        assert all(recalled(http, number) for number in range(5))
        eventually(lambda: all(recalled(http, number) for number in range(5, 20)), seconds=90)
        command = [MEMORY_API, "banks", "--json"]
        beside = subprocess.check_output(command, env=environment(data_dir=tmp_path))
        assert json.loads(beside)[0]["fact_count"] == 20
        assert http.get("/health").status_code == 200
    assert server.process.returncode == 0
    assert not list(tmp_path.rglob("postmaster.pid"))
