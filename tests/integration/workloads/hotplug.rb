# frozen_string_literal: true

# Only for a guest, since it takes a CPU offline. It works on the second CPU, each time that has been brought online.
require_relative 'helper'

ONLINE = '/sys/devices/system/cpu/cpu1/online'
abort 'this runs only in a guest' unless File.exist?('/run/guest/script')

def move_to_fresh_cpu
  File.write(ONLINE, '1')
  system('taskset', '-p', '2', Process.pid.to_s, out: File::NULL) || abort('cannot move')
  sleep 4 # the profiler looks for CPUs at least every 2.6 s
end

def on_new_cpu
  burn(0.5)
end

def on_returned_cpu
  burn(0.5)
end

move_to_fresh_cpu
first = on_new_cpu
File.write(ONLINE, '0')
move_to_fresh_cpu
tell(on_new_cpu: first, on_returned_cpu: on_returned_cpu)
