"""The [access] table of the settings file."""

from pydantic import ConfigDict, Field

from runners.records import Record


class OidcSettings(Record):
    model_config = ConfigDict(extra="forbid")

    metadata_url: str
    client_id: str
    client_secret: str = Field(repr=False)
    allow: tuple[str, ...] = Field(min_length=1)
    """E-mail addresses, or whole domains written as @example.com."""

    def allows(self, email: str) -> bool:
        _, at, domain = email.lower().rpartition("@")
        return bool(at) and any(entry.lower() in (email.lower(), f"@{domain}") for entry in self.allow)


class AccessSettings(Record):
    model_config = ConfigDict(extra="forbid")

    hosts: tuple[str, ...] = ()
    """More names by which the server is reached. Naming any turns sign-in on."""
    max_upload_mb: int = Field(16_384, ge=1)
    """For one file sent to the API."""
    oidc: OidcSettings | None = None
