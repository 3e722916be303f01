SELECT
    currentDatabase() AS database_name,
    (SELECT groupArray(name) FROM system.databases) AS databases,
    (SELECT groupArray(name) FROM system.tables WHERE database = currentDatabase()) AS tables
