"""The Streamlit dashboard. Internal: the public interface is its pages."""
