# frozen_string_literal: true

# What the workloads share. They run on Ruby 2.5 and later, and tell the test their own truth.
require 'json'

def thread_cpu
  Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
end

def wall_clock
  Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

# Uses this thread's CPU for a while, without allocating, and gives the seconds really used.
def burn(seconds)
  from = thread_cpu
  until thread_cpu - from >= seconds
    turns = 10_000
    turns -= 1 while turns > 0
  end
  thread_cpu - from
end

def tell(truth = {})
  draft = "#{ENV.fetch('TRUTH')}.#{Process.pid}"
  File.write(draft, JSON.generate(truth))
  File.rename(draft, ENV.fetch('TRUTH'))
end

# See cue.py. It works a little meanwhile, since only a tick shows the profiler a Ruby that was loaded late.
def await_cue
  until IO.select([$stdin], nil, nil, 0.02)
    turns = 50_000
    turns -= 1 while turns > 0
  end
end

# Ruby 3.3 can crash as it frees the VM, while a native thread of its M:N scheduler still runs. Ractors use those too.
def skip_teardown
  at_exit do
    $stdout.flush
    exit!(0) unless $!
  end
end

skip_teardown if ENV['RUBY_MN_THREADS'] == '1'
CUED = ENV.delete('AWAIT_CUE')
await_cue if CUED
