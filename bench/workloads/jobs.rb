# frozen_string_literal: true

# Repeats a job of about a millisecond, and logs how long each took beside the meter.
# Usage: jobs.rb allocations | deep FRAMES | threads COUNT | stacks COUNT
require_relative 'guests'
require_relative 'meter'

# Each job's length is drawn anew, so that no timer can keep step with it. About 30% of it is the known part.
# The meter counts it by its size, whose spread would otherwise be most of the noise.
class Jobs
  BUSY_THREADS = 4
  MEAN_SIZE = 10_000
  TEXT = ('x' * 8192).freeze

  #: () -> void
  def initialize
    @meter = Meter.new
    @times = ENV['METER'] ? File.open("#{ENV.fetch('METER')}.times", 'ab') : File.open(File::NULL, 'wb')
    @times.sync = true
  end

  # One object in a thousand lives on for a while.
  #: () -> void
  def allocations
    @kept = Array.new(10_000)
    loop { job { |size| size.times { |count| allocate(count) } } }
  end

  # Each frame is of a method of its own, as in an application. Eleven of them are the job's.
  #: (Integer) -> void
  def deep(frames)
    levels = frames - 11
    levels.times do |level|
      instance_eval "def level#{level} = level#{level + 1} # def level0 = level1", __FILE__, __LINE__
    end
    define_singleton_method("level#{levels}") { loop { job { |size| spin(size) } } }
    level0
  end

  # A pool whose threads take jobs in turn, and otherwise wait on a queue.
  #: (Integer) -> void
  def threads(count)
    queues = Array.new(count) { Queue.new }
    pool = queues.zip(queues.rotate).map do |own, following|
      Thread.new { following << job { |size| spin(size) } while own.pop }
    end
    queues.each_slice(count / BUSY_THREADS) { |first, *| first << true }
    pool.each(&:join)
  end

  # Spins briefly at the end of one of `count` paths.
  #: (Integer) -> void
  def stacks(count)
    @meter.tick
    loop { left(rand(count), 16) }
  end

  private

  #: () { (Integer) -> void } -> true
  def job
    began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    known = rand(2000..4000)
    rest = rand(5000..9000)
    Truth.whole_unit do
      Truth.known_part { yield known }
      yield rest
    end
    @times.write([Process.clock_gettime(Process::CLOCK_MONOTONIC) - began].pack('d'))
    @meter.tick((known + rest).fdiv(MEAN_SIZE))
    true
  end

  #: (Integer) -> void
  def allocate(count)
    pair = [count, Object.new]
    @kept[rand(@kept.size)] = pair if (count % 500).zero?
  end

  # The speed of a loop in the interpreter jumps by a tenth with the state of the branch predictor. A hash's does not.
  #: (Integer) -> void
  def spin(size)
    turns = size / 40
    TEXT.hash while (turns -= 1) >= 0
  end

  %w[left right].each do |name|
    class_eval <<~RUBY, __FILE__, __LINE__ + 1
      def #{name}(path, depth) # def left(path, depth)
        return spin(1000) if depth.zero?

        path.even? ? left(path >> 1, depth - 1) : right(path >> 1, depth - 1)
      end
    RUBY
  end
end

Guests.serve
Jobs.new.public_send(ARGV.fetch(0), *ARGV.drop(1).map { |word| Integer(word) })
