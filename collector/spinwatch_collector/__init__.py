"""Receivers, file import, the server and the command line. Internal: the public interface is the command."""
