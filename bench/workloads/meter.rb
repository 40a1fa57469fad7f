# frozen_string_literal: true

# Counts units of work in the file that METER names, where the benchmark reads them. With each count go the nanoseconds
# of CPU time by then: all of them, and the collector's.
class Meter
  #: () -> void
  def initialize
    @file = File.open(ENV.fetch('METER', File::NULL), 'wb')
    @count = 0
  end

  #: (?Numeric) -> void
  def tick(units = 1)
    @count += units
    cpu_ns = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID, :nanosecond)
    @file.pwrite([@count, cpu_ns, GC.total_time].pack('DQ2'), 0)
  end
end
