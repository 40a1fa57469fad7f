# frozen_string_literal: true

# Returns once the profiler, which is this process's parent, has put in its breakpoints and is idle: see stage.py.
require_relative 'await_probes'

ppoll = RUBY_PLATFORM.start_with?('x86_64') ? '271' : '73'
sleep 0.01 until File.read("/proc/#{Process.ppid}/syscall").split.values_at(0, 2) == [ppoll, '0x2']
