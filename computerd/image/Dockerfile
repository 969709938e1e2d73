# `deskhand image build` uses this where a registry is reachable.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
COPY packages.txt requirements.txt configure.sh /tmp/recipe/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs apt-get install -y --no-install-recommends </tmp/recipe/packages.txt \
    && pip install --break-system-packages --no-cache-dir -r /tmp/recipe/requirements.txt \
    && sh /tmp/recipe/configure.sh \
    && rm -r /tmp/recipe
WORKDIR /workspace
