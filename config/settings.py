"""Every setting comes from the environment. docs/configuration.md describes them."""

import hashlib
import os
import re
import socket
import sqlite3
import uuid
from pathlib import Path

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured

from computerd.runtimes import RUNTIMES
from computerd.spec import Options
from isolates import limits as isolate
from operations import databases
from operations import environment as env
from workspaces.store import Limits

django_stubs_ext.monkeypatch()

DATA_DIR = env.private(env.folder("DATA_DIR", "XDG_DATA_HOME", "~/.local/share"))
CACHE_DIR = env.folder("CACHE_DIR", "XDG_CACHE_HOME", "~/.cache")
RUN_DIR = env.run_folder(DATA_DIR)
env.private(DATA_DIR / "workspaces")

SECRET_KEY = env.key("SECRET_KEY", DATA_DIR)
AUDIT_KEY = env.key("AUDIT_KEY", DATA_DIR)
SECRETS_KEY = env.key("SECRETS_KEY", DATA_DIR)
AUDIT_START_OVER = env.flag("AUDIT_START_OVER")
AUDIT_CHECKPOINT_DIR = Path(env.text("AUDIT_CHECKPOINT_DIR", str(DATA_DIR / "checkpoints")))

# Limits

LIMITS = Limits(
    file_bytes=env.size("MAX_FILE_BYTES", "4GiB"),
    workspace_bytes=env.size("MAX_WORKSPACE_BYTES", "20GiB"),
    entries=env.count("MAX_ENTRIES", 2_000_000),
    # Linux could not show longer ones in a container.
    name_bytes=min(env.count("MAX_NAME_BYTES", 255), 255),
    path_bytes=min(env.count("MAX_PATH_BYTES", 4096), 4096),
    symlink_hops=env.count("MAX_SYMLINK_HOPS", 40),
)
MAX_ARTIFACTS = env.count("MAX_ARTIFACTS", 100)
MAX_ASSET_BYTES = env.size("MAX_ASSET_BYTES", "8GiB")
MAX_JSON_BYTES = env.size("MAX_JSON_BYTES", "32MiB")
MAX_JSON_DEPTH = env.count("MAX_JSON_DEPTH", 128)
MAX_SOURCE_BYTES = env.size("MAX_SOURCE_BYTES", "1MiB")
TOOL_OUTPUT_BYTES = max(env.size("TOOL_OUTPUT_BYTES", "40KiB"), 1024)
MAX_REPLY_OUTPUT_BYTES = env.size("MAX_REPLY_OUTPUT_BYTES", "1MiB")
MAX_OUTPUT_BYTES = env.size("MAX_OUTPUT_BYTES", "64MiB")
MAX_TIMEOUT_MS = env.count("MAX_TIMEOUT_MS", 86_400_000)
DEFAULT_TIMEOUT_MS = min(env.count("DEFAULT_TIMEOUT_MS", 600_000), MAX_TIMEOUT_MS)
MAX_RUNNING = env.count("MAX_RUNNING", 24)
MAX_RUNNING_TOTAL = env.count("MAX_RUNNING_TOTAL", 256)
# These slots come on top of MAX_RUNNING_TOTAL, so that containers can still use all of that.
ISOLATE_RESERVED = min(
    env.count("ISOLATE_RESERVED", max(MAX_RUNNING_TOTAL // 8, 1)), MAX_RUNNING_TOTAL
)
MAX_BACKGROUND = env.count("MAX_BACKGROUND", 16)
MAX_TERMINALS = env.count("MAX_TERMINALS", 8)
MAX_PREVIEWS = env.count("MAX_PREVIEWS", 16)
MAX_CONTAINERS = env.optional(env.count, "MAX_CONTAINERS")
MEMORY_RESERVE_BYTES = env.optional(env.size, "MEMORY_RESERVE_BYTES")
# These apply to a team that has no limit of its own.
TEAM_MAX_RUNNING = env.optional(env.count, "TEAM_MAX_RUNNING")
TEAM_MAX_CONTAINERS = env.optional(env.count, "TEAM_MAX_CONTAINERS")
TEAM_MAX_STORAGE_BYTES = env.optional(env.size, "TEAM_MAX_STORAGE_BYTES")
TEAM_MAX_REQUESTS_PER_MINUTE = env.optional(env.count, "TEAM_MAX_REQUESTS_PER_MINUTE")
KEEP_DELETED_SECONDS = env.amount("KEEP_DELETED_SECONDS", 7 * 86_400)
KEEP_HISTORY_SECONDS = env.amount("KEEP_HISTORY_SECONDS", 30 * 86_400)
# Half is reserved for revisions, so that deleting a whole full workspace can be undone.
KEEP_HISTORY_BYTES = env.size("KEEP_HISTORY_BYTES", str(2 * LIMITS.workspace_bytes))
KEEP_HELD_SECONDS = env.amount("KEEP_HELD_SECONDS", 3600)
COLLECT_SECONDS = env.amount("COLLECT_SECONDS", min(600, KEEP_HISTORY_SECONDS))

# Backends

BACKEND_ALIASES = {
    "container-shell": "container",
    "worker-shell": "shell",
    "worker-javascript": "javascript",
}
ISOLATE = isolate.Limits(
    memory_bytes=env.size("ISOLATE_MEMORY_BYTES", "512MiB"),
    timeout_ms=env.count("ISOLATE_TIMEOUT_MS", 900_000),
    changed_entries=env.count("ISOLATE_CHANGED_ENTRIES", 200_000),
    written_bytes=env.size("ISOLATE_WRITTEN_BYTES", "4GiB"),
    value_bytes=env.size("ISOLATE_VALUE_BYTES", "1MiB"),
    modules=env.count("ISOLATE_MODULES", 1000),
    module_bytes=env.size("ISOLATE_MODULE_BYTES", "32MiB"),
    host_calls=env.count("ISOLATE_HOST_CALLS", 200_000),
    output_bytes=max(MAX_OUTPUT_BYTES, 64 << 20),
)
# Any input or value that an isolate may have is within this.
MAX_JSON_VALUES = env.count("MAX_JSON_VALUES", max(ISOLATE.value_bytes, 1 << 20))
ISOLATE_SPARES = env.count("ISOLATE_SPARES", 2)
TRUSTED_MODULES = env.words("TRUSTED_MODULES")
CONTAINER = Options(
    runtime=env.choice("CONTAINER_RUNTIME", "auto", *RUNTIMES),
    files=env.choice("CONTAINER_FILES", "auto", "fuse", "copy"),
    image=env.text("CONTAINER_IMAGE"),
    cache_dir=str(CACHE_DIR),
    memory_bytes=env.size("CONTAINER_MEMORY_BYTES", "2GiB"),
    cpus=env.amount("CONTAINER_CPUS", 2),
    processes=env.count("CONTAINER_PROCESSES", 1024),
    disk_bytes=env.size("CONTAINER_DISK_BYTES", "32GiB"),
    idle_seconds=env.amount("CONTAINER_IDLE_SECONDS", 600),
    job_seconds=env.amount("CONTAINER_JOB_SECONDS", 86_400),
    output_bytes=MAX_OUTPUT_BYTES,
    uid_base=env.count("CONTAINER_UID_BASE", 1_500_000_000),
    kernels=env.count("MAX_KERNELS", 4),
    connections=env.count("MAX_CONNECTIONS", 256),
    docker_network=env.text("CONTAINER_DOCKER_NETWORK", "bridge"),
)
CONTAINER_SPARES = env.count("CONTAINER_SPARES", 1, least=0)
NO_IMAGE_BUILD = env.flag("NO_IMAGE_BUILD")
# `serve` sets these for its children.
SUPERVISOR_PID: int | None = None

# Egress

GATEWAY_SOCKET = RUN_DIR / "gateway.sock"
GATEWAY_LOCK = RUN_DIR / "gateway.lock"  # The gateway holds it once it takes connections.
EGRESS_CONNECTIONS = env.count("EGRESS_CONNECTIONS", 512)
EGRESS_CA_FILES = [name.strip() for name in env.text("EGRESS_CA_FILES").split(",") if name.strip()]
EGRESS_PROXY = env.proxy("EGRESS_PROXY")
EGRESS_UNSAFE_PROXY_RESOLVES = env.flag("EGRESS_UNSAFE_PROXY_RESOLVES")

# Storage, for assets, mounts, system files and templates

LAYER_PREFIX = ".layers"
STORAGE_DIR = Path(env.text("STORAGE_DIR", str(DATA_DIR / "storage")))
S3_BUCKET = env.text("S3_BUCKET")
S3_ENDPOINT_URL = env.text("S3_ENDPOINT_URL")
# Unlike AWS's other libraries, boto3 does not read AWS_REGION.
S3_REGION = env.text("S3_REGION", os.environ.get("AWS_REGION", ""))
_local = {"location": STORAGE_DIR, "allow_overwrite": True}
# Without a limit, a file that is read is held in memory whole.
_s3 = {"bucket_name": S3_BUCKET, "max_memory_size": 1 << 20}
STORAGES = {
    "default": {"BACKEND": "workspaces.s3.storage.Storage", "OPTIONS": _s3}
    if S3_BUCKET
    else {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": _local},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

# The control database

# SQLite before 3.51.3 can corrupt a database when one connection checkpoints while another
# commits. There, only `operations.tasks.checkpoint` does it, and it holds the write lock meanwhile.
SQLITE_HAS_WAL_RACE = sqlite3.sqlite_version_info < (3, 51, 3)
DATABASES = {"default": databases.control(DATA_DIR / "control.sqlite3", SQLITE_HAS_WAL_RACE)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# The cluster

REDIS_URL = env.redis_url(os.environ.get("REDIS_URL", ""), "REDIS_CA_FILE")
_has_services = DATABASES["default"]["ENGINE"].endswith("postgresql") and REDIS_URL and S3_BUCKET
CLUSTER = env.flag("CLUSTER") if env.text("CLUSTER") else bool(_has_services)
if CLUSTER and not _has_services:
    raise ImproperlyConfigured(
        "DESKHAND_CLUSTER needs a DATABASE_URL for PostgreSQL, REDIS_URL and DESKHAND_S3_BUCKET."
    )
NODE_ID = env.node_id(DATA_DIR / "node") if CLUSTER else uuid.UUID(int=0)
NODE_NAME = env.text("NODE_NAME", f"{socket.gethostname()}-{NODE_ID.hex[:6]}")[:200]
NODE_URL = env.origin("NODE_URL")
LEASE_SECONDS = env.amount("LEASE_SECONDS", 15)
SHIP_SECONDS = env.amount("UNSAFE_SHIP_SECONDS", 0) if env.text("UNSAFE_SHIP_SECONDS") else 0
SHIP_PATIENCE_SECONDS = env.amount("SHIP_PATIENCE_SECONDS", 30)
EVICT_SECONDS = env.amount("EVICT_SECONDS", 3600)
REPLICA_PREFIX = "deskhand-cluster"
PLACEMENT = "workspaces.placement.Placement"
AUDIT_CHECKPOINT_STORE = "audit.checkpoints.CheckpointStore"
if CLUSTER:
    PLACEMENT = "cluster.placement.ClusterPlacement"
    AUDIT_CHECKPOINT_STORE = "cluster.bucket.BucketCheckpoints"
    DATABASES = databases.of_a_node(DATABASES["default"], NODE_ID)

# Celery

REDIS_SOCKET = RUN_DIR / "redis.sock"
WORKER_LOCK = RUN_DIR / "worker.lock"  # The worker holds it once it consumes tasks.
CELERY_BROKER_URL = REDIS_URL or f"redis+socket://{REDIS_SOCKET}"
# A lost task is sent again from its row, so Redis need not keep a copy until it has started.
CELERY_BROKER_TRANSPORT_OPTIONS = {"ack_emulation": False}
# Executions run where their workspace's file is, so each data folder has a queue of its own.
_folder_id = hashlib.sha256(SECRET_KEY.encode() + bytes(DATA_DIR)).hexdigest()[:16]
CELERY_TASK_DEFAULT_QUEUE = f"deskhand.{NODE_ID.hex if CLUSTER else _folder_id}"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # Admission is limited before a task is sent.
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_REDIRECT_STDOUTS = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_DB_REUSE_MAX = 1000

# The web

DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.words("ALLOWED_HOSTS")]
PUBLIC_URL = env.origin("PUBLIC_URL")
ALLOWED_HOSTS += re.findall(r"//(\[[^ ]*]|[^: ]+)", f"{PUBLIC_URL} {NODE_URL}")
SERVED_URL = "http://127.0.0.1:8000"  # `serve` sets it for its children.
_https = env.flag("HTTPS")
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _https
PREVIEW_DOMAIN = env.domain("PREVIEW_DOMAIN")
if _https and PREVIEW_DOMAIN:  # A preview on a sibling domain cannot set cookies of such names.
    SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "__Host-sessionid", "__Host-csrftoken"
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if _https else None
SECURE_SSL_REDIRECT = env.flag("HTTPS_REDIRECT")
if SECURE_SSL_REDIRECT and not (_https and PUBLIC_URL.startswith("https://")):
    raise ImproperlyConfigured(
        "DESKHAND_HTTPS_REDIRECT needs DESKHAND_HTTPS=true and an https DESKHAND_PUBLIC_URL."
    )
SECURE_SSL_HOST = PUBLIC_URL.removeprefix("https://") if SECURE_SSL_REDIRECT else None
# Probes, nodes and local programs come by plain HTTP. A redirect could not protect a token that
# has been sent already, and would turn a POST into a GET.
SECURE_REDIRECT_EXEMPT = [r"^(healthz|metrics|cluster|api|mcp|git|e2b|files)(/|\Z)"]
SECURE_HSTS_SECONDS = env.optional(env.count, "HSTS_SECONDS") or 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = env.flag("HSTS_SUBDOMAINS")
SECURE_HSTS_PRELOAD = env.flag("HSTS_PRELOAD")
APPEND_SLASH = False
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_JSON_BYTES
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000  # The admin's form for a policy may have 2,000 rules.
ASGI_APPLICATION = "config.asgi.Router"
ROOT_URLCONF = "config.urls"
INSTALLED_APPS = [
    "operations.apps.DeskhandAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "audit",
    "workspaces",
    "egress",
    "execution",
    "mounts",
    "sharing",
    "toolkit.e2b",
    "webui",
    "cluster",
    "operations",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "operations.middleware.check_host",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "webui.headers.protect",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
_package = Path(__file__).parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside this package.
        "DIRS": [_package / "templates", _package.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["webui.templatetags.ui", "django.templatetags.static"],
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # It spares the collectstatic step.
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = "/login"
LOGIN_ATTEMPTS = env.count("LOGIN_ATTEMPTS", 5)
LOGIN_WINDOW_SECONDS = env.amount("LOGIN_WINDOW_SECONDS", 900)
SESSION_COOKIE_AGE = env.count("SESSION_SECONDS", 14 * 86_400)
CSRF_FAILURE_VIEW = "webui.views.home.stale_form"
TIME_ZONE = "UTC"
USE_I18N = False

REST_FRAMEWORK = {
    # `workspaces.api.endpoint.Endpoint` has its own classes, and the services check permission.
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Deskhand",
    "DESCRIPTION": "Durable workspaces, and commands on them.",
    "VERSION": "1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "APPEND_COMPONENTS": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    # Several fields are called `kind` or `mode`, and their types would be named by a hash.
    "ENUM_NAME_OVERRIDES": {
        "AccessEnum": "mounts.models.Mode.values",  # A backend's `access` has the same values.
        "KindEnum": "execution.models.Kind.values",
        "ModeEnum": "egress.decision.MODES",
        "MountSourceKindEnum": "mounts.models.Kind.values",
    },
    "GET_LIB_DOC_EXCLUDES": "workspaces.api.schema.undescribed_bases",
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "workspaces.api.schema.for_generators",
    ],
}

# Observability

METRICS_TOKEN = env.text("METRICS_TOKEN")
ACCESS_LOG = env.flag("ACCESS_LOG")
_level = env.choice("LOG_LEVEL", "warning", "debug", "info", "error").upper()
_own_loggers = """audit celery cluster computerd config egress execution isolates mounts operations
sharing toolkit uvicorn.error webui workspaces"""
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"text": {"()": "telemetry.logs.Text"}, "json": {"()": "telemetry.logs.Json"}},
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": env.choice("LOG_FORMAT", "text", "json"),
        }
    },
    # Below warnings, other libraries log whole messages, addresses and signed headers.
    "root": {"handlers": ["stderr"], "level": "ERROR" if _level == "ERROR" else "WARNING"},
    "loggers": {
        **{name: {"level": _level} for name in _own_loggers.split()},
        "access": {"level": "INFO"},
        "django": {"handlers": [], "level": "NOTSET"},
        "django.request": {"level": "ERROR"},  # Refusals are in the audit log.
        # It warns of a task that arrives while the worker stops, and puts it back.
        "kombu.transport.virtual.base": {"level": "ERROR"},
        "mcp": {"level": "ERROR"},  # Its warnings quote what a client sent.
    },
}
