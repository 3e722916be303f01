"""The Streamlit dashboard. Internal: the public interface is its pages."""

from spinwatch_dashboard.app import create_app

__all__ = ["create_app"]
