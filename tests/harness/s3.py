"""An S3 server of the tests' own, on loopback."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

BUCKET = "deskhand"
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}


class S3(NamedTuple):
    client: Any
    environment: dict[str, str]  # For a server that keeps its storage there.
    settings: dict[str, str]


def bucket_at(url: str) -> S3:
    import boto3
    from botocore.config import Config

    keys = {name.lower(): value for name, value in KEYS.items()}
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=url, config=Config(signature_version="s3v4"), **keys
    )
    client.create_bucket(Bucket=BUCKET)
    environment = KEYS | {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1"}
    return S3(client, environment, {"s3_bucket": BUCKET, "s3_endpoint_url": url})


def keys_in(s3: S3) -> list[str]:
    pages = s3.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET)
    return [one["Key"] for page in pages for one in page.get("Contents", ())]


@contextmanager
def s3_server() -> Iterator[S3]:
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield bucket_at(f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    finally:
        server.stop()
