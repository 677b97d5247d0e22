"""Finds why an installation failed in the output of uv, pip or Docker.

The cause is seldom the last thing printed. NVIDIA's placeholder packages, for one, end every failure with advice to
install a driver, also when they only could not reach the host that has the real package.
"""

import re

MAX_QUOTE_CHARS = 200
SIGNATURES = {
    r"No space left on device|Disk quota exceeded": "the disk is full. Make room, and try again.",
    r"CERTIFICATE_VERIFY_FAILED|invalid peer certificate|x509: ": (
        "the certificate of {host} is not trusted. Set PIP_CERT to your network's certificate file."
    ),
    r"\b40[137]:? (Unauthorized|Forbidden|Proxy Auth)|HTTP [Ee]rror 40[137]|pull access denied": (
        "{host} refuses access. Check the credentials, or ask for that host to be allowed."
    ),
    r"Name or service not known|failure in name resolution|No address associated|dns error|no such host"
    r"|Connection (refused|reset)|(Network|Host) is unreachable|No route to host|timed out|i/o timeout"
    r"|Tunnel connection failed|tunnel error|Failed to open (project|wheel) URL|error sending request": (
        "{host} cannot be reached. Check the network, or set HTTPS_PROXY."
    ),
    r"(?:No matching distribution found for|there is no version of|Didn't find wheel for) (?P<package>[\w.=-]*\w)"
    r"|Because (?P<absent>[\w.-]+) was not found in the package registry": (
        "the package index has no {package} for this machine. Check PIP_INDEX_URL."
    ),
}
"""The first that matches wins: pip also says that a package is missing when it could not ask for it."""
HOSTS = (
    r"(?:Failed to open \w+ URL|real wheel package\s+from) https?://([\w.:\[\]-]*\w)",
    r"(?:Failed to (?:fetch|download)|request for url|Could not fetch URL|Get|Head)\W+https?://([\w.:\[\]-]+)",
    r"ConnectionPool\(host='([\w.-]+)'",
    r"Looking in indexes: https?://([\w.:\[\]-]+)",
)
ERROR = re.compile(r"^\W*(?:error|E|Caused by|cause|[\w.]+Error): +(?!subprocess-exited)(\S.*)", re.I | re.M)


def cause_in(log: str) -> str:
    """Return the words that follow "because"."""
    for pattern, cause in SIGNATURES.items():
        if found := re.search(pattern, log, re.IGNORECASE):
            host = next((named[1] for host in HOSTS if (named := re.search(host, log))), "the package index")
            return cause.format(host=host, package=next(filter(None, found.groupdict().values()), ""))
    said = ERROR.findall(log) or log.splitlines() or ["nothing"]
    return f"the installer says “{said[-1].strip()[:MAX_QUOTE_CHARS]}”."
