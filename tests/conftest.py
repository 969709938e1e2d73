import gc
import os
import ssl
from functools import cache

import pytest
from django.conf import settings
from django.core.management import call_command

from computerd.files.volume import why_no_fuse
from computerd.image.cache import ImageCache
from computerd.runtimes.bubblewrap import Bubblewrap
from tests.harness import nobody
from tests.harness.application import in_this_process
from tests.harness.certificates import make_certificates
from tests.harness.engine import engine, why_no_engine
from tests.harness.server import Server
from tests.parts import ROOT, need, need_program, need_root

# These groups start first, so that no process is left alone with one at the end.
_SLOWEST = (
    *("docker", "container_server", "cluster", "shell_server", "egress/live", "nobody"),
    *("bubblewrap-fuse", "isolates", "isolates/shell/git", "operations", "execution"),
    "webui/browser",
)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also the slowest tests and variants")
    parser.addoption("--postgresql", action="store_true", help="in place of SQLite, everywhere")
    parser.addoption("--rounds", type=int, default=6, help="kills in the test of crashes")
    parser.addoption("--revisions", type=int, default=8, help="to check of a busy database")
    parser.addoption("--seed", type=int, default=1, help="for the tests of crashes and the soak")
    parser.addoption("--vm", default="", help="the Debian release for the tests in tests/vm")
    parser.addoption("--soak", type=float, default=0, help="minutes of the soak test")


def pytest_configure():
    os.environ.pop("DATABASE_URL", None)  # Django has read it. No server is to share that one.
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


def _group(item):
    """Names the costly thing that a test shares with others. Otherwise it names its folder."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    setup = "".join(str(params.get(name, "")) for name in ("server", "host", "setup"))
    if "docker" in setup:
        return "docker"
    if "nobody" in setup or {"wheel_command", "nobodys_cache"} & {*item.fixturenames}:
        return "nobody"
    if "server" in params:
        return params["server"]
    for shared in ("container_server", "shell_server", "django_db_setup"):
        if shared in item.fixturenames:
            return shared
    if "db" in item.fixturenames or item.get_closest_marker("django_db"):
        return "django_db_setup"
    return _folder_group(item.path.parent)


@cache
def _folder_group(folder):
    """A subfolder with no fixtures of its own goes with its parent."""
    if not (folder / "conftest.py").exists() and folder.parent != ROOT / "tests":
        return _folder_group(folder.parent) if folder.is_relative_to(ROOT / "tests") else "others"
    return folder.relative_to(ROOT / "tests").as_posix()


def _turn(item):
    group = _group(item)
    return (*_SLOWEST, group).index(group), group, bool(item.get_closest_marker("stops_server"))


def _is_spared(item):
    variant, marks = item.name.partition("[")[2], item.iter_markers("thorough")
    return any(part in variant for mark in marks for part in mark.args or [""])


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Each group runs in one process, from its first test to its last."""
    if config.getoption("--postgresql"):
        items[:] = [item for item in items if not item.get_closest_marker("sqlite")]
    if not config.getoption("--soak"):
        items[:] = [item for item in items if not item.get_closest_marker("soak")]
    if not config.getoption("--vm"):
        items[:] = [item for item in items if not item.get_closest_marker("vm")]
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if _is_spared(item)])
        items[:] = [item for item in items if not _is_spared(item)]
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))
    yield
    items.sort(key=_turn)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item, nextitem):
    """Session fixtures end with their group, since an idle server takes 3% of a core."""
    if nextitem and _group(nextitem) != _group(item):
        item.session._setupstate.teardown_exact(None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported lives for good, and the garbage collector would scan it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker):
    """Each process has a scratch database already. Unlike one in memory, threads can share it."""
    with django_db_blocker.unblock():
        call_command("migrate", verbosity=0)


@pytest.fixture(scope="module")
def application(django_db_setup, django_db_blocker):
    """For tests that run no command. A module that uses it must not use `db` too."""
    with django_db_blocker.unblock(), in_this_process() as started:
        yield started


@pytest.fixture(scope="session")
def shell_server(tmp_path_factory):
    """For tests that start no container. It has no image, so `auto` means the shell."""
    need_program("redis-server")
    with Server(cache_dir=tmp_path_factory.mktemp("no-image")) as started:
        yield started


@pytest.fixture(scope="session")
def server(shell_server):
    """Folders and modules override it with the server that they need."""
    return shell_server


@pytest.fixture
def workspace(server):
    return server.workspace()


@pytest.fixture(scope="session")
def docker_engine():
    need(why_no_engine())
    with engine() as environment:
        yield environment


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    need_program("openssl")
    return make_certificates(tmp_path_factory.mktemp("tls files"))


@pytest.fixture
def strict_python(monkeypatch):
    """Gives any Python the default checks of 3.13."""
    usual = ssl.create_default_context

    def strict(*arguments, **options):
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


@pytest.fixture(scope="session")
def public_folder():
    with nobody.public_folder() as folder:
        yield folder


@pytest.fixture(scope="session")
def wheel_command(public_folder):
    return nobody.install_wheel(public_folder)


@pytest.fixture(scope="session")
def nobodys_cache(public_folder):
    need_root()
    return nobody.copy_cache(settings.CACHE_DIR, public_folder)


@pytest.fixture(scope="session")
def make_server(request):
    """Makes a server for a setup such as "docker-fuse" or "bubblewrap-copy-nobody"."""

    def make(setup, **options):
        runtime, files, *unprivileged = setup.split("-")
        need_program("redis-server")
        has_image = ImageCache(str(settings.CACHE_DIR)).archive.exists()
        need(None if has_image else "the sandbox image is not built")
        need(why_no_fuse() if files == "fuse" else None)
        need(Bubblewrap(settings.CONTAINER).why_unavailable() if runtime != "docker" else None)
        environment = request.getfixturevalue("docker_engine") if runtime == "docker" else {}
        if unprivileged:
            options["cache_dir"] = request.getfixturevalue("nobodys_cache")
        options |= {"container_runtime": runtime, "container_files": files}
        made = Server(environment, is_on_disk=True, **options)
        made.setup, made.is_root = setup, not unprivileged and os.geteuid() == 0
        if unprivileged:
            nobody.run_as_nobody(made, request.getfixturevalue("wheel_command"), runtime)
        return made

    return make


@pytest.fixture(scope="session")
def container_server(make_server):
    """For tests that need a container, whichever kind."""
    with make_server("bubblewrap-fuse") as started:
        yield started


@pytest.fixture(scope="session")
def make_plain_server(wheel_command):
    """Makes a server of an ordinary user, from the wheel alone, with no image."""

    def make():
        need_root()
        made = Server(is_new=True, is_on_disk=True)
        made.environment["DESKHAND_CACHE_DIR"] = str(made.folder / "cache")
        nobody.run_as_nobody(made, wheel_command, "")
        return made

    return make
