"""Who can reach the service, which server a command chooses, and where the password goes."""

import os
import socket
import stat
import subprocess

import httpx
import psutil
import pytest

from flows.runtime import prefect_runtime
from flows.service.access import Access

pytestmark = pytest.mark.xdist_group("service")


@pytest.mark.parametrize("path", ["flows/count", "cogpath/report?warehouse=warehouse&run=0&show=zip"])
def test_the_api_refuses_a_request_without_the_password(service, path):
    url = f"{service.access.url}/{path}"
    assert httpx.get(url).status_code == 401
    assert httpx.get(url, auth=("cogpath", "a guess")).status_code == 401


def test_the_password_is_in_a_file_for_its_owner_alone_and_is_not_printed(service):
    assert stat.S_IMODE((service.folder / "home" / "cogpath.env").stat().st_mode) == 0o600
    assert service.access.login.split(":")[1] not in (service.folder / "serve.log").read_text()


def test_the_service_listens_on_loopback_only(service):
    children = psutil.Process(service.process.pid).children(recursive=True)
    sockets = [each for child in children for each in child.net_connections()]
    listening = {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
    assert ("127.0.0.1", service.port) in listening
    assert {address.ip for address in listening} == {"127.0.0.1"}


def test_no_other_origin_is_allowed(service):
    asking = {"Origin": "https://elsewhere.example", "Access-Control-Request-Method": "POST"}
    reply = httpx.options(f"{service.access.url}/flow_runs/filter", headers=asking)
    assert "access-control-allow-origin" not in reply.headers


def say_which_server():
    with prefect_runtime():
        print(f"Chose {Access.configured().url}", flush=True)


def chosen(service, **settings):
    return service.command(main=say_which_server, **settings).finish()


def test_a_server_with_a_private_ca_comes_before_the_service(service, stand_in, tmp_path):
    file = tmp_path / "private.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=board -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", file, "-out", tmp_path / "ca.pem"], check=True)
    file.write_text(file.read_text() + (tmp_path / "ca.pem").read_text())
    url = f"https://127.0.0.1:{stand_in(file).server_port}/api"
    trusted = {"PREFECT_API_SSL_CERT_FILE": str(tmp_path / "ca.pem")}
    assert f"Chose {url}" in chosen(service, PREFECT_API_URL=url, **trusted)
    assert "CERTIFICATE_VERIFY_FAILED" in chosen(service, PREFECT_API_URL=url)


def test_a_dead_address_gives_way_to_the_service(service):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        output = chosen(service, PREFECT_API_URL=f"http://127.0.0.1:{deaf.getsockname()[1]}/api")
    assert "No Prefect server answers" in output
    assert f"Chose {service.access.url}" in output


def test_the_password_goes_past_a_proxy_under_any_name_of_the_server(service, stand_in):
    proxy, url = stand_in(), f"http://localhost:{service.port}/api"
    settings = dict.fromkeys(["http_proxy", "ALL_PROXY"], f"http://127.0.0.1:{proxy.server_port}")
    settings |= Access(url, service.access.login).settings() | {"no_proxy": "", "NO_PROXY": ""}
    assert f"Chose {url}" in chosen(service, **settings)
    assert proxy.asked == []


def test_a_shell_that_sources_the_password_keeps_it_from_its_proxy(tmp_path):
    file = Access("http://exams.example:4200/api", "cogpath:secret").write(tmp_path)
    environment = {"PATH": os.environ["PATH"], "NO_PROXY": "intranet"}
    said = subprocess.check_output(["sh", "-c", '. "$0"; printenv no_proxy', file], env=environment)
    assert said == b"exams.example,intranet\n"
