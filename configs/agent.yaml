# rbprof-bpf agent. Each option of `rbprof-bpf agent --help` is a key here, and an option on the command line wins.
# As it stands, this file changes nothing: profiles go to the state folder, no port is open, and nothing is sent.
#
# Check a change:  rbprof-bpf agent --config FILE --check-config
# Apply it:        systemctl reload rbprof-bpf     (or send SIGHUP)
#
# A relative path is taken from this file's folder.

## Where profiles go. Use any of them at once; make a list for several of one kind.

# output_dir:
#   path: /var/lib/rbprof-bpf/profiles
#   max_size: 1GB                         # the oldest files are deleted beyond these
#   max_age: 7d

# datadog:
#   url: http://localhost:8126            # or unix:///var/run/datadog/apm.socket
#                                         # or, with no Datadog agent, https://intake.profile.datadoghq.com
## The intake needs a key, from DD_API_KEY or one of these:
##  api_key_file: /etc/rbprof-bpf/datadog.key
##  api_key_env: MY_DATADOG_KEY

# pyroscope:
#   url: http://localhost:4040
#   tenant: shop

# otlp:
#   url: http://localhost:4318
#   timeout: 30s

## Each of the three also takes these. A secret is never written here: name its file or its variable.
##  name: primary                         # for the log and the metrics
##  token_file: /etc/rbprof-bpf/token     # a bearer token; or token_env
##  username: "123456"                    # with password_file or password_env
##  ca_file: /etc/rbprof-bpf/ca.pem       # in place of the system's certificates
##  proxy: http://proxy.example:3128
##  max_upload_size: 4MB

## Tags for every profile. A process's own service, env and version win over these.

# tags:
#   env: production
#   region: eu-west
# gems: true                              # name the gems in the stacks, with their versions

## Which processes. With no `include`, every Ruby process is. `exclude` wins.
## All the conditions of one rule must hold: `command` is a regular expression, and `cgroup` a shell pattern.

# include:
#   - command: puma|sidekiq
#   - cgroup: /system.slice/shop-*.service
# exclude:
#   - user: root
#     command: ^irb

## What to collect.

# period: 60s                             # 15s with a Pyroscope destination
# collect: [cpu, wall]                    # and alloc, heap, rss; or all
# rate: 99
# native: false                           # C and kernel frames
# max_frames: 400
# gvl_threshold: 10ms
# timeline: false
# heap_sample_every: 1
# heap_size: true
# native_filenames: true
# trace_context: auto                     # or datadog, otel, off
# endpoints: true
## label_rules: /etc/rbprof-bpf/labels.yaml # labels of your own, read from frames; or off
# sql: false                              # the statement, without its literals, on waits for a database
# command_lines: false                    # arguments, and any secrets in them, in `process name`
## layout: [/etc/rbprof-bpf/my-ruby.json] # made by `rbprof-bpf layout`

## What it may cost.

# overhead_target: 2%                     # of one core, for each process
# host_overhead: 2%                       # of all the host's CPUs, for everything together
# memory_limit: 256MB
# spool_size: 256MB                       # on disk, for destinations that are down

## Who holds each process's heap: see docs/holders.md. Off unless one of the first two is set.
# holders_every: 1h
# holders_at: 85%                         # of a cgroup's memory limit, so that an OOM report names the holders
# holders_memory: 256MB                   # for one read, beside memory_limit

## Running it.

# state_dir: /var/lib/rbprof-bpf
# metrics: 127.0.0.1:9464                 # /metrics and /healthz
