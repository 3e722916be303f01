"""The store, the analysis and the read queries. Internal: the public interface is the SQL views."""
