<!-- The settings of the embedded engine. Unlike a migration, they also apply to a store on a disk that is full. -->
<clickhouse>
    <memory_worker_period_ms>500</memory_worker_period_ms>
    <merge_tree>
        <!-- A new part is synced and checked (repair.py), so those that it replaces can go in seconds, not minutes. -->
        <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
        <fsync_part_directory>1</fsync_part_directory>
        <old_parts_lifetime>5</old_parts_lifetime>
        <cleanup_delay_period>1</cleanup_delay_period>
        <max_cleanup_delay_period>1</max_cleanup_delay_period>
        <cleanup_delay_period_random_add>0</cleanup_delay_period_random_add>
        <!-- A delete needs room for a copy of the largest part, so this bounds the reserve: 4 GiB. -->
        <max_bytes_to_merge_at_max_space_in_pool>4294967296</max_bytes_to_merge_at_max_space_in_pool>
        <!-- A part that a full disk cut short is set aside at the start, whatever its size. -->
        <max_suspicious_broken_parts_bytes>1099511627776</max_suspicious_broken_parts_bytes>
    </merge_tree>
</clickhouse>
