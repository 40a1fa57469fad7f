# frozen_string_literal: true

# Long-lived threads that nap, beside short ones that each wait twice. It reports the seconds spent in each method.
# Arguments: the long-lived threads, the seconds of one's round of naps, short threads a second, and the seconds to run.
require_relative 'helper'

CROWD, ROUND, RATE, SECONDS = ARGV.map { |argument| Float(argument) }
SPENT = Hash.new(0)

%w[doze slumber query fetch].each do |name|
  Object.class_eval <<~RUBY, __FILE__, __LINE__ + 1
    def #{name}(seconds)            # def doze(seconds)
      from = wall_clock             #   from = wall_clock
      sleep seconds                 #   sleep seconds
      spent = wall_clock - from     #   spent = wall_clock - from
      SPENT['#{name}'] += spent     #   SPENT['doze'] += spent
    end                             # end
  RUBY
end

def idle(until_time)
  while wall_clock < until_time
    doze(ROUND * 0.5 * rand)
    slumber(ROUND * 1.5 * rand)
  end
end

def serve
  query(0.01)
  fetch(0.04)
end

gate = Queue.new
threads = Array.new(CROWD) { Thread.new { idle(gate.pop) } }
started = wall_clock
CROWD.to_i.times { gate << (started + SECONDS) }
while (elapsed = wall_clock - started) < SECONDS
  (CROWD + (elapsed * RATE) - threads.size).ceil.clamp(0, 50).times { threads << Thread.new { serve } }
  sleep 0.005
end
threads.each(&:join)
tell(SPENT)
