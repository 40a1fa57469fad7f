# frozen_string_literal: true

# Four jobs share each beat of the clock equally. Arguments: beats a second, and seconds of CPU.
require_relative 'helper'

JOBS = %w[first_job second_job third_job fourth_job].freeze
SLOTS_A_SECOND = Float(ARGV[0]) * JOBS.size

def slot
  (wall_clock * SLOTS_A_SECOND).floor
end

JOBS.each do |name|
  eval "def #{name}(own); nil while slot == own; end", binding, __FILE__, __LINE__
end

from = thread_cpu
until thread_cpu - from >= Float(ARGV[1])
  40.times { slot.then { |own| send(JOBS[own % JOBS.size], own) } }
end
tell(seconds: thread_cpu - from)
