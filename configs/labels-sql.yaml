# The rule that --sql adds. It is built into rbprof-bpf. The adapter's name tells the dialect to the filter that takes the
# literals out.
version: 1
rules:
  - method:
      - ActiveRecord::ConnectionAdapters::AbstractAdapter#log
      - ActiveRecord::ConnectionAdapters::PostgreSQLAdapter#prepare_statement # outside `log` before Rails 8
    label: sql
    only: waits
    length: 4096
    value: '{self.class}: {sql}'
