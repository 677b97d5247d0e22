"""One installation's state: its settings, database, files and runners."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import platformdirs

from core.errors import Refused
from core.settings import read_settings
from core.store.database import Database
from core.store.files import Files
from runners.catalog import Catalog
from runners.site import Site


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
        return Database(self.settings.database_url or f"sqlite:///{self.sqlite_file}", self.folder("locks"))

    @cached_property
    def files(self) -> Files:
        return Files(self.folder("files"), self.settings.files_url)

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
