# frozen_string_literal: true

# Many fast requests and a few slow ones, each with a name of its own, timed by Ruby.
# Usage: slow_requests.rb local | self | datadog | otel, for what tells one request from the next
# SERVER=fibers serves from tasks of the async gem, and SERVER=fiber_each from a new one for each request.
# SERVER=stormy adds two threads that switch too often for the scheduler hook.
require 'async' if ENV['SERVER']&.start_with?('fiber')
require_relative 'tracers'

SERVER = ENV.fetch('SERVER', 'threads')
THREADS = 12
ROUNDS = Integer(ENV.fetch('ROUNDS', 90))

# The test has a rule for each of its methods.
class Job
  def initialize(name)
    @name = name
  end

  def run
    yield
  end

  # The block moves this frame's variables to the heap.
  def self.serve(job, &work)
    work.call
    proc { job }
  end
end

def query(times, seconds)
  times.times { sleep seconds }
end

WORK = { 'fast' => -> { query(5, 0.002) }, 'chatty' => -> { query(50, 0.005) }, 'stuck' => -> { query(1, 0.25) },
         'busy' => -> { 25.times { burn(0.002) && sleep(0.008) } }, 'spinning' => -> { burn(0.25) } }.freeze
SLOW = %w[chatty stuck busy].freeze

def handle(name, &work)
  return TRACER.span(name, served: true) { TRACER.span('inner') { work.call } } if TRACER

  ARGV[0] == 'self' ? Job.new(name).run(&work) : Job.serve(Job.new(name), &work)
end

def timed(kind, serial)
  name = "#{kind} #{serial}"
  from = wall_clock
  handle(name, &WORK[kind])
  [name, wall_clock - from]
end

# Every other request follows the last with no wait between them.
def serve(thread)
  Array.new(ROUNDS) do |round|
    sleep 0.001 if round.odd?
    request = [(round + 7 * thread) % 45 == 44 ? SLOW[thread % 3] : 'fast', thread * ROUNDS + round]
    SERVER == 'fiber_each' ? Async { timed(*request) }.wait : timed(*request)
  end
end

def storm
  there = Queue.new
  back = Queue.new
  Thread.new { loop { back << there.pop } }
  Thread.new { loop { (there << 1) && back.pop } }
  sleep 1.5
end

storm if SERVER == 'stormy'
seconds = if SERVER.start_with?('fiber')
            Sync { Array.new(THREADS) { |task| Async { serve(task) } }.flat_map(&:wait) }
          else
            Array.new(THREADS) { |thread| Thread.new { serve(thread) } }.flat_map(&:value)
          end
tell([*seconds, timed('spinning', 0), timed('fast', -1)].to_h)
exit!(0)
