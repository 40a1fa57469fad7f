# frozen_string_literal: true

# Between two lines of input, two threads pass a value back and forth. Then it rests, until the input ends.
require_relative 'helper'

def rest
  sleep 0.05
end

tell
$stdin.gets
queues = [Queue.new << true, Queue.new]
players = [queues, queues.reverse].map { |inbox, outbox| Thread.new { loop { outbox << inbox.pop } } }
$stdin.gets
players.each(&:kill).each(&:join)
from = wall_clock
rest until $stdin.read_nonblock(1, exception: false).nil?
tell(rest: wall_clock - from)
