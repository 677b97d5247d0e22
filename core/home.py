"""One installation's state: its settings, database, files and runners."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import platformdirs

from core.errors import Refused
from core.settings import read_settings
from core.store.database import Database
from core.store.files import Files, new_files
from core.store.ownership import ForeignStore, claim
from core.store.references import named_anywhere
from core.store.room import room_to_open
from runners.catalog import Catalog
from runners.site import Site

P = ParamSpec("P")
T = TypeVar("T")


class Home:
    """Everything in `core` reaches stored state through this. It is safe to share between threads."""

    def __init__(self, path: Path | None = None, site: Site | None = None) -> None:
        self.path = path or self.default_path()
        try:
            self.path.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise Refused(f"Cannot use {self.path} for trtdiff's data: {error.strerror}. Set TRTDIFF_HOME.") from error
        self.settings_file = self.path / "settings.toml"
        self.sqlite_file = self.path / "trtdiff.sqlite"
        self.settings = read_settings(self.settings_file)
        self.catalog = Catalog(self.settings.runners)
        runners = Path(os.environ.get("TRTDIFF_RUNNERS") or self.path / "runners").expanduser().absolute()
        certificates = os.environ.get("DOCKER_CERT_PATH") or str(Path.home() / ".docker")
        self.site = site or Site(
            folder=str(runners),
            docker_host=os.environ.get("DOCKER_HOST") or None,
            tls_folder=certificates if os.environ.get("DOCKER_TLS_VERIFY") else None,
        )

    @staticmethod
    def default_path() -> Path:
        return Path(os.environ.get("TRTDIFF_HOME") or platformdirs.user_data_dir("trtdiff")).expanduser().absolute()

    @cached_property
    def database(self) -> Database:
        if self.settings.database_url:
            return Database(self.settings.database_url, self.folder("locks"))
        return self.sqlite_database()

    def sqlite_database(self) -> Database:
        """Open the home's own database, also where the settings name a team's."""

        def is_missing() -> bool:
            return not (self.sqlite_file.exists() and self.sqlite_file.stat().st_size)

        # The second look is for a database that another process has made, and stored files for, in the meantime.
        if is_missing() and self._files.listing() and is_missing():
            problem = f"a database, and {self.sqlite_file} is missing"
            raise ForeignStore(self._files, problem, "Put it back, or set database_url")
        with room_to_open(self.path):
            return Database(f"sqlite:///{self.sqlite_file}", self.folder("locks"))

    @cached_property
    def _files(self) -> Files:
        return Files(self.folder("files"), self.settings.files_url)

    @cached_property
    def files(self) -> Files:
        """Raises Refused if the files belong to another database."""
        files = self._files
        # Until `trtdiff migrate` has run, the store may still belong to the SQLite database.
        if self.migration_note and not files.shared:
            claim(self.sqlite_database(), files)
            return files
        try:
            claim(self.database, files)
        except ForeignStore:
            if not self.migration_note:
                raise
            claim(self.sqlite_database(), files)
        return files

    @property
    def migration_note(self) -> str | None:
        """Say so if results lie in the SQLite file while the settings name PostgreSQL."""
        if self.settings.is_team and self.sqlite_file.exists():
            return f"The comparisons in {self.sqlite_file} are not in the team's database yet. Run: trtdiff migrate"
        return None

    def folder(self, name: str) -> Path:
        (self.path / name).mkdir(exist_ok=True)
        return self.path / name

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the store's own disk, so that its files can be moved in and not copied."""
        with tempfile.TemporaryDirectory(dir=self.folder("scratch"), ignore_cleanup_errors=True) as folder:
            yield Path(folder)


def leaves_no_orphans(work: Callable[Concatenate[Home, P], T]) -> Callable[Concatenate[Home, P], T]:
    """If the work fails, as on a full disk, remove the files that it added and that nothing else has come to use."""

    @wraps(work)
    def guarded(home: Home, /, *arguments: P.args, **options: P.kwargs) -> T:
        added: dict[Path, int] = {}
        token = new_files.set(added)
        try:
            return work(home, *arguments, **options)
        except (OSError, Refused):
            # Another host may have come to use a shared file unnoticed, so those wait for the daily tidying.
            if added and not home.settings.files_url:
                with suppress(OSError), home.database.snapshot() as connection:
                    named = named_anywhere(connection)
                    for path, stored_at in added.items():
                        with suppress(FileNotFoundError):
                            if path.stem not in named and path.stat().st_mtime_ns == stored_at:
                                path.unlink()
            raise
        finally:
            new_files.reset(token)

    return guarded
