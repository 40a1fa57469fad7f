# frozen_string_literal: true

# Fibers under a scheduler: `fibers_parked.rb async|resuming CASE`.
require 'monitor'
require 'socket'
require 'timeout'
require_relative 'fibers_scheduler'
require_relative 'helper'

def napping
  sleep
end

def popping
  Queue.new.pop
end

def locking(lock)
  lock.synchronize { nil }
end

def monitoring(lock)
  lock.synchronize { nil }
end

def signalled
  (lock = Mutex.new).synchronize { ConditionVariable.new.wait(lock) }
end

def joining(thread)
  thread.join
end

def receiving(socket)
  socket.readpartial(1)
end

def piping(pipe)
  pipe.read(1)
end

def enumerating
  Enumerator.new { |out| out << napping }.next
end

def suspended
  Enumerator.new { |out| out << 1 }.tap(&:next)
end

def yielded
  Fiber.new { Timeout.timeout(1e6) { Fiber.yield } }.tap(&:resume)
end

def finished
  Fiber.schedule { sleep 0 }
end

def start(method, *arguments)
  ($fibers ||= {})[method] = Fiber.schedule { __send__(method, *arguments) }
end

def connection
  server = TCPServer.new('127.0.0.1', 0)
  $sockets = [server, TCPSocket.new('127.0.0.1', server.addr[1]), server.accept, *IO.pipe]
end

# One fiber in each kind of wait, for ever, beside some that are not parked.
def states
  locks = [Mutex.new.tap(&:lock), Monitor.new.tap(&:enter)]
  %i[napping popping signalled].each { |method| start(method) }
  start(:locking, locks[0])
  start(:monitoring, locks[1])
  start(:joining, Thread.new { sleep })
  start(:receiving, $sockets[1])
  start(:piping, $sockets[3])
  $others = [suspended, yielded, finished]
  traces = $fibers.transform_values { |fiber| fiber.backtrace_locations.map { |place| [place.path, place.lineno] } }
  start(:enumerating) if ARGV[0] == 'async' && RUBY_VERSION >= '3.3'
  tell(port: $sockets[0].addr[1], traces: traces)
  sleep
end

def timed(method)
  from = wall_clock
  __send__(method)
  ($seconds ||= Hash.new(0))[method] += wall_clock - from
end

def short_wait
  sleep(0.002)
end

def long_wait
  sleep(0.1)
end

def rows
  Enumerator.new { |out| out << burn(0.0005) }.next
end

def child
  burn(0.0005)
end

def serve(name, wait)
  timed(wait)
  rows if wait == :long_wait
  Fiber.schedule { child } if wait == :long_wait
  name
end

# Tasks that measure their own waits.
def shares
  20.times do
    Fiber.schedule do
      10.times do
        10.times { serve('short', :short_wait) }
        serve('long', :long_wait)
      end
    end
  end
  at_exit { tell($seconds) }
end

def crowd
  10_000.times { Fiber.schedule { napping } }
  5.times { Fiber.schedule { loop { long_wait } } }
  tell
end

connection
if ARGV[0] == 'async'
  require 'async'
  Fiber.set_scheduler(Async::Scheduler.new)
else
  Fiber.set_scheduler(ResumingScheduler.new)
end
Fiber.schedule { __send__(ARGV[1]) }
Fiber.set_scheduler(nil)
