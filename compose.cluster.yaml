# Three nodes and all that they share, on one host. docs/cluster.md describes it.
name: deskhand-cluster

x-settings: &settings
  DATABASE_URL: postgres://deskhand:${POSTGRES_PASSWORD:?}@postgres/deskhand
  REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis
  DESKHAND_S3_BUCKET: deskhand
  # Assets' links lead here. On the host, a name below localhost is the published port.
  DESKHAND_S3_ENDPOINT_URL: http://s3.localhost:8333
  AWS_ACCESS_KEY_ID: deskhand
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?}
  DESKHAND_SECRET_KEY: ${DESKHAND_SECRET_KEY:?}
  DESKHAND_AUDIT_KEY: ${DESKHAND_AUDIT_KEY:?}
  DESKHAND_SECRETS_KEY: ${DESKHAND_SECRETS_KEY:?}
  # Docker's own networks, where the proxy is.
  FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-172.16.0.0/12,192.168.0.0/16}

x-node: &node
  image: deskhand
  pull_policy: never
  restart: unless-stopped
  # For FUSE, loop devices, namespaces and control groups. Sandboxes get none of these rights.
  cap_add: [SYS_ADMIN, SYS_PTRACE, NET_ADMIN]
  security_opt: [apparmor=unconfined, seccomp=unconfined, systempaths=unconfined]
  devices: [/dev/fuse, /dev/loop-control, /dev/net/tun]
  device_cgroup_rules: ["b 7:* rwm"]
  cgroup: private
  env_file: [{path: deskhand.env, required: false}]
  stop_grace_period: 3m
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
    s3: {condition: service_healthy}

services:
  node1:
    <<: *node
    build: .
    environment: {<<: *settings, DESKHAND_NODE_NAME: node1, DESKHAND_NODE_URL: "http://node1:8000"}
    volumes: ["node1:/var/lib/deskhand", "cache:/var/cache/deskhand"]
  node2:
    <<: *node
    environment: {<<: *settings, DESKHAND_NODE_NAME: node2, DESKHAND_NODE_URL: "http://node2:8000"}
    volumes: ["node2:/var/lib/deskhand", "cache:/var/cache/deskhand"]
  node3:
    <<: *node
    environment: {<<: *settings, DESKHAND_NODE_NAME: node3, DESKHAND_NODE_URL: "http://node3:8000"}
    volumes: ["node3:/var/lib/deskhand", "cache:/var/cache/deskhand"]

  proxy:
    image: nginx:stable
    restart: unless-stopped
    ports: ["127.0.0.1:${DESKHAND_PORT:-8000}:80"]
    volumes:
      - ./deploy/nginx/compose.conf:/etc/nginx/conf.d/default.conf:ro
      - ./deploy/nginx/deskhand-proxy.conf:/etc/nginx/snippets/deskhand-proxy.conf:ro
    depends_on: [node1, node2, node3]

  postgres:
    # `deskhand backup` needs a pg_dump that is no older than the server, and the image has 15.
    image: postgres:15
    restart: unless-stopped
    environment: {POSTGRES_USER: deskhand, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    command: [postgres, -c, max_connections=200]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, deskhand], interval: 2s, retries: 30}

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Its other ports ask for no password, so they stay on the container's loopback.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0]
    environment: {AWS_ACCESS_KEY_ID: deskhand, AWS_SECRET_ACCESS_KEY: "${S3_PASSWORD:?}"}
    ports: ["127.0.0.1:8333:8333"]
    networks:
      default: {aliases: [s3.localhost]}
    volumes: ["s3:/data"]
    healthcheck:
      # It also makes the bucket.
      test:
        - CMD-SHELL
        - >-
          ask() { echo "$$1" | weed shell -master=127.0.0.1:9333; };
          ask s3.bucket.list | grep -q deskhand || { ask 's3.bucket.create -name deskhand'; false; }
      interval: 5s
      timeout: 10s
      retries: 24

volumes:
  node1:
  node2:
  node3:
  cache:
  postgres:
  s3:
