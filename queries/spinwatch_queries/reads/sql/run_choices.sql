SELECT
    arraySort(groupUniqArrayArray(1000)(models)) AS model_names,
    arraySort(groupUniqArrayIf(1000)(version, version != '')) AS versions
FROM run_rows FINAL
WHERE $scope
