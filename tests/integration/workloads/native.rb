# frozen_string_literal: true

# Runs the jobs that its arguments name, each for SECONDS of CPU time, with native_probe.c from the working folder.
require_relative 'helper'

SECONDS = Float(ENV.fetch('JOB_SECONDS', 0.15))
TURNS = 200_000

def repeat
  from = thread_cpu
  yield until thread_cpu - from >= SECONDS
end

def open_as?(link, library)
  File.readlink(link).include?(library)
rescue Errno::ENOENT, Errno::ESRCH
  false
end

def open_in_parent?(library)
  Dir.glob("/proc/#{Process.ppid}/fd/*").any? { |link| open_as?(link, library) }
end

# On a busy machine a short job could end before the profiler, which is the parent, has had a turn.
def require_and_await(feature, library)
  require feature
  burn(0.002) until ENV.key?('NOT_NATIVE') || open_in_parent?(library)
end

def nested(turns = TURNS)
  Probe.outer { Probe.inner { Probe.outer { Probe.relay(turns) } } }
end

def jumping
  Probe.jump { Probe.spin(TURNS) }
end

def vanishing
  Probe.inner { Probe.vanish { Probe.spin(TURNS) } }
end

# Either method could have left the one C frame.
def ambiguous
  Probe.vanish { Probe.jump { Probe.spin(TURNS) } }
end

# Most of its time goes in entering and leaving frames.
def churning
  2000.times { nested(0) }
end

def deep(depth = 400)
  depth.zero? ? Probe.spin(10 * TURNS) : [depth - 1].each { |less| deep(less) }
end

# The Enumerator's fiber has only frames in C.
def enumerated
  Probe.outer { loop { Probe.enum_for(:spin, 10 * TURNS).next } }
end

def too_deep
  Probe.outer { deep }
end

def mangled
  Probe.mangled(TURNS)
end

def signalled
  Probe.signalled(TURNS)
end

def sparse
  Probe.sparse(TURNS)
end

def napping
  Probe.outer { Probe.nap(200_000) }
end

def run(job)
  case job
  when 'napping' then napping
  when 'sparse' then Thread.new { repeat { sparse } }.join
  when 'fiber' then Fiber.new { repeat { nested } }.resume
  when 'child' then Process.wait(fork { repeat { nested } })
  else repeat { send(job) }
  end
end

if $PROGRAM_NAME == __FILE__
  require_and_await('./native_probe', 'native_probe.so')
  ARGV.each { |job| run(job) }
end
