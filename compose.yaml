# A single machine. docs/guides/production.md describes it, and compose.cluster.yaml is a cluster.
name: deskhand

services:
  deskhand:
    build: .
    image: deskhand
    restart: unless-stopped
    # For FUSE, loop devices, namespaces and control groups. Sandboxes get none of these rights.
    cap_add: [SYS_ADMIN, SYS_PTRACE, NET_ADMIN]
    # On Ubuntu, first run `sudo sh computerd/apparmor/install`. The sandboxes then enter that
    # profile by themselves, which they can only from a container that has none.
    security_opt: [apparmor=unconfined, seccomp=unconfined, systempaths=unconfined]
    devices: [/dev/fuse, /dev/loop-control, /dev/net/tun]
    device_cgroup_rules: ["b 7:* rwm"]
    cgroup: private
    ports: ["127.0.0.1:${DESKHAND_PORT:-8000}:8000"]
    env_file: [{path: deskhand.env, required: false}]
    environment:
      # Docker's own networks, by which a proxy on the host arrives. Narrow this before you
      # publish the port beyond loopback.
      FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-172.16.0.0/12,192.168.0.0/16}
    volumes: ["data:/var/lib/deskhand", "cache:/var/cache/deskhand"]
    # Time to commit the work of the commands that it cancels.
    stop_grace_period: 3m

volumes:
  data:
  cache:
