# `deskhand image build` uses this where a registry is reachable.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
COPY packages.txt configure.sh /tmp/recipe/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs apt-get install -y --no-install-recommends </tmp/recipe/packages.txt \
    && sh /tmp/recipe/configure.sh \
    && rm -r /tmp/recipe
WORKDIR /workspace
