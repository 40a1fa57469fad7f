# frozen_string_literal: true

# Threads that contend for the GVL, and waits that are too many to watch one by one.
require_relative 'helper'

def named(name)
  Thread.new do
    Thread.current.name = name
    yield
  end
end

def timed
  from = wall_clock
  yield
  wall_clock - from
end

def hog(name)
  named(name) { burn(0.01) while Thread.main.alive? }
end

def receive
  yield
  wall_clock
end

# Another process writes the time. From then until the reader has it, the reader waits only for the GVL.
def after_io
  reader, writer = IO.pipe
  fork do
    8.times { sleep(0.22) && writer.write([wall_clock].pack('d')) }
    exit!(0)
  end
  hog('hog')
  split { reader.sysread(8).unpack1('d') }
end

def after_queue
  queue = Queue.new
  named('hog') do
    loop do
      burn(0.06)
      queue.push(wall_clock)
      burn(0.01) until queue.empty? && queue.num_waiting > 0
    end
  end
  split { queue.pop }
end

def split
  named('reader') do
    truth = Hash.new(0)
    8.times do
      asked = wall_clock
      sent = nil
      got = receive { sent = yield }
      truth[:before] += [sent - asked, 0].max
      truth[:gvl] += got - [sent, asked].max
    end
    truth
  end.value
end

# Each of two hogs has the GVL to itself for a while, and the victim wants it all along.
def holders
  victim = named('victim') { sleep 0.001 until @done }
  turns = { 'greedy' => 1.2, 'modest' => 0.5 }
  truth = turns.map { |name, seconds| [name, named(name) { timed { burn(seconds) } }.value] }
  @done = true
  victim.join
  truth.to_h.merge(pid: Process.pid)
end

def brief
  sleep 0.00005
end

def middling
  sleep 0.0005
end

# Long enough to span two searches for long waits, so that one which comes late does not miss it.
def lengthy
  sleep 0.6
end

def mixed
  truth = Hash.new(0)
  1500.times do |turn|
    5.times { truth[:brief] += timed { brief } }
    truth[:middling] += timed { middling }
    truth[:lengthy] += timed { lengthy } if turn == 1000
  end
  truth
end

def starved
  sleep 0.0001
end

def seconds_waited_for_cpu
  File.read('/proc/thread-self/schedstat').split[1].to_i / 1e9
end

# Naps until the hog has had its turn. Gives how long that took, and how much of it was surely one wait for the GVL.
def starve(orders, turns)
  delay = seconds_waited_for_cpu
  seconds = timed do
    orders << true
    starved while turns.empty?
  end
  [seconds, turns.pop - (seconds_waited_for_cpu - delay)]
end

# Thousands of short waits, among which a few for the GVL are long. On a busy machine that takes more tries.
def rare
  orders, turns = Array.new(2) { Queue.new }
  hog = named('hog') do
    turns << (Thread.main.backtrace.join.include?('starved') ? timed { burn(0.04) } : 0) while orders.pop
  end
  hog.priority = 3 # a time slice that outlasts its turn
  tries = []
  until tries.count { |_, sure| sure > 0.03 } == 6
    700.times { starved }
    tries << starve(orders, turns)
  end
  { long: 6, at_most: tries.sum(&:first) }
end

tell(send(ARGV.fetch(0)))
exit!(0)
