"""boto3, configured for AWS and for the stores that imitate it."""

import threading
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError
from botocore.utils import conditionally_calculate_md5
from django.conf import settings

_TRIES = 5  # A store that throttles gets these, with pauses of at most 15 seconds in all.
_UNANSWERED_TRIES = 2
_AWS_DOMAINS = (".amazonaws.com", ".amazonaws.com.cn")
_making = threading.Lock()


def resource(fails_fast: bool = False) -> Any:
    """Threads share it, since each one costs 10 MB and 0.1 s."""
    with _making:
        return _resource(fails_fast)


@cache
def _resource(fails_fast: bool, region: str | None = None, **s3: str) -> Any:
    session = boto3.Session()
    config = Config(
        signature_version="s3v4",
        connect_timeout=3,
        read_timeout=settings.SHIP_PATIENCE_SECONDS / (3 if fails_fast else 1),
        retries={"mode": "standard", "total_max_attempts": _TRIES},
        max_pool_connections=64,
        # Not every store knows the newer checksums, or the trailers that carry them.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        s3=s3 or None,
    )
    made = session.resource(
        "s3",
        region or settings.S3_REGION or session.region_name or "us-east-1",
        endpoint_url=settings.S3_ENDPOINT_URL or None,
        config=config,
    )
    events = made.meta.client.meta.events
    events.register_first("needs-retry.s3", _stop_unanswered)
    for operation in ("PutObject", "UploadPart", "DeleteObjects"):
        events.register(f"before-call.s3.{operation}", _use_md5)
    return made


def _stop_unanswered(attempts: int, caught_exception: Exception | None, **_: Any) -> None:
    """A try that gets no answer may take a whole timeout, so there are fewer of those."""
    if caught_exception and attempts >= _UNANSWERED_TRIES:
        raise caught_exception


def _use_md5(params: dict[str, Any], **_: Any) -> None:
    """Every store checks Content-MD5, and some insist on it. For DeleteObjects, botocore would
    send a CRC32 in its place whatever the configuration says."""
    chosen = params["context"].get("checksum", {})
    for name in ("request_algorithm", "request_algorithm_header"):
        chosen.pop(name, None)
    conditionally_calculate_md5(params)


@cache
def signer() -> Any:
    """AWS redirects a request that is signed for the wrong region, but refuses such a link. With
    the default addressing, botocore would also sign for the global host."""
    usual = resource(fails_fast=True).meta.client
    if not (urlsplit(usual.meta.endpoint_url).hostname or "").endswith(_AWS_DOMAINS):
        return usual
    try:
        reply = usual.head_bucket(Bucket=settings.S3_BUCKET)
    except ClientError as error:  # It names the region even to a key that may not list the bucket.
        if (reply := error.response)["ResponseMetadata"]["HTTPStatusCode"] >= 500:
            raise
    region = reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
    return _resource(True, region, addressing_style="virtual").meta.client
