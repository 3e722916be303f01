SELECT name, if(alias_to = '', name, alias_to) AS meaning, if(is_aggregate, 'Aggregate', categories) AS category
FROM system.functions
