# frozen_string_literal: true

# Raises from Ruby and from a C method, in a deep stack, and tells what share of its CPU time that took.
require_relative 'helper'

def refuse
  raise ArgumentError, 'no'
end

def at_depth(depth, &block)
  depth.zero? ? yield : at_depth(depth - 1, &block)
end

def seconds_of_raising(seconds, &block)
  from = thread_cpu
  until thread_cpu - from >= seconds
    100.times do
      block.call
    rescue ArgumentError
      nil
    end
  end
  thread_cpu - from
end

raising = at_depth(100) { seconds_of_raising(0.2) { refuse } + seconds_of_raising(0.6) { Float('x') } }
burn(0.4)
tell(share: raising / thread_cpu)
