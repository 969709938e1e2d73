# The server. docs/guides/production.md describes it. The sandbox has an image of its own.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/deskhand UV_PYTHON=/usr/bin/python3 UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
ARG SYNC="/opt/uv/bin/uv sync --frozen --no-dev --no-editable --extra postgres --extra s3 --extra otel"
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN $SYNC --no-install-project
COPY . .
RUN $SYNC

FROM ${BASE}
# mmdebstrap is for the sandbox image, and postgresql-client for `deskhand backup`.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates e2fsprogs libseccomp2 media-types mmdebstrap mount \
        postgresql-client python3 redis-server slirp4netns tini \
    && rm -r /var/lib/apt/lists/*
COPY --from=build /opt/deskhand /opt/deskhand
COPY deploy/entrypoint /usr/local/bin/entrypoint
# Where the host has loaded Deskhand's AppArmor profile, that attaches to this path.
RUN mkdir -p /usr/local/libexec/deskhand \
    && printf '#!/bin/sh\nexec "$@"\n' | install -m 500 /dev/stdin /usr/local/libexec/deskhand/as-0
ENV PATH=/opt/deskhand/bin:$PATH DESKHAND_DATA_DIR=/var/lib/deskhand DESKHAND_CACHE_DIR=/var/cache/deskhand
VOLUME /var/lib/deskhand /var/cache/deskhand
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["entrypoint"]
CMD ["serve", "--host", "0.0.0.0"]
