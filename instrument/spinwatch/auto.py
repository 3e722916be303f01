"""Importing this module records the process's model calls, whether the SDKs are imported before it or after."""

from spinwatch import _frameworks, _http, _threads

_http.install()
_threads.install()
_frameworks.install()
