"""Assets whose files are in a bucket."""

import ssl
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from sharing.services import assets
from tests.harness.faulty_s3 import DELETES
from tests.harness.http import DIRECT
from tests.harness.s3 import BUCKET, keys_in
from tests.harness.server import checked


@pytest.fixture
def fetch(certificates):
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.load_verify_locations(certificates.ca)
    return lambda url, method="GET": httpx.request(method, url, verify=trusting, **DIRECT)


def publish(application, **fields):
    (workspace := application.workspace()).write("é 1.txt", b"shared")
    return workspace, checked(workspace.post("/assets", path="é 1.txt", **fields))


def test_a_link_is_the_servers_own_and_leads_to_a_short_lived_one(application, store, fetch):
    workspace, asset = publish(application, expires_in=7 * 86400)
    visitor = application.client(None)
    redirect = visitor.get(asset["url"])
    reply = fetch(location := redirect.headers["Location"])

    assert asset["url"].startswith(f"{application.url}/assets/")
    assert (redirect.status_code, redirect.headers["Cache-Control"]) == (302, "no-store")
    assert parse_qs(urlsplit(location).query)["X-Amz-Expires"] == ["300"]
    assert (reply.content, reply.headers["Content-Type"]) == (
        b"shared",
        "text/plain; charset=utf-8",
    )
    assert reply.headers["Content-Disposition"].endswith("%C3%A9%201.txt")
    assert fetch(visitor.head(asset["url"]).headers["Location"], "HEAD").status_code == 200
    assert workspace.events(action="asset.download")


def test_the_redirect_ends_no_later_than_the_link(application, faulty):
    location = application.client(None).get(publish(application, expires_in=100)[1]["url"])

    assert int(parse_qs(urlsplit(location.headers["Location"]).query)["X-Amz-Expires"][0]) <= 100


def test_links_of_earlier_releases_still_work(application, store, fetch, settings):
    """One led straight to the bucket. The other is from before a move, and is served as it was."""
    workspace, asset = publish(application)
    key = {"Bucket": BUCKET, "Key": f"assets/{asset['id']}"}
    settings.S3_BUCKET = ""
    (local,) = checked(workspace.get("/assets"))["results"]
    settings.S3_BUCKET = BUCKET

    assert fetch(store.client.generate_presigned_url("get_object", key)).content == b"shared"
    assert application.client(None).get(local["url"]).content == b"shared"


def test_a_link_is_withdrawn_though_its_file_must_wait(application, faulty, caplog):
    workspace, asset = publish(application)
    faulty.refused = DELETES
    checked(workspace.delete(f"/assets/{asset['id']}"))
    assets.remove_expired()

    assert application.client(None).get(asset["url"]).status_code == 410
    assert (len(keys_in(faulty.s3)), caplog.text.count("could not be removed")) == (1, 1)
    faulty.mend()
    assets.remove_expired()
    assert (keys_in(faulty.s3), workspace.events(action="asset.expire")) == ([], [])
