"""Connections to a gate. urllib3 takes less than half of httpx's time for a request, and a guarded call makes three."""

import os
import urllib.request
from typing import Any
from urllib.parse import unquote, urlsplit

import certifi
import urllib3

_KEPT_CONNECTIONS = 20


def connections(url: str) -> urllib3.PoolManager:
    """A pool that neither repeats a request nor follows a redirect."""
    options: dict[str, Any] = {"maxsize": _KEPT_CONNECTIONS, "retries": False}
    # Over plain HTTP, a proxy from the environment would see the token.
    if not url.lower().startswith("https:"):
        return urllib3.PoolManager(**options)
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    options |= {"ca_cert_dir": folder} if folder and not file else {"ca_certs": file or certifi.where()}
    proxies = urllib.request.getproxies()
    proxy = proxies.get("https") or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(urlsplit(url).netloc):
        return urllib3.PoolManager(**options)
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
    return urllib3.ProxyManager(address.url, proxy_headers=headers, **options)
