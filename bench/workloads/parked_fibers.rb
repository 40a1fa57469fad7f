# frozen_string_literal: true

# As many fibers as given, which a scheduler has parked 100 frames deep, and which wake in turn a millisecond apart.
require_relative 'meter'

# Wakes its fibers in the order in which they slept.
class TakingTurns
  #: () -> void
  def initialize
    @parked = []
  end

  #: (*untyped) -> void
  def kernel_sleep(*)
    @parked << Fiber.current
    Fiber.yield
  end
  alias block kernel_sleep
  alias io_wait kernel_sleep

  #: (*untyped) -> void
  def unblock(*); end

  #: (Meter) -> void
  def run(meter)
    loop do
      sleep 0.001
      @parked.shift.resume
      meter.tick
    end
  end
end

def descend(depth, &block)
  depth.zero? ? yield : descend(depth - 1, &block)
end

Fiber.set_scheduler(TakingTurns.new)
Integer(ARGV.fetch(0)).times { Fiber.new { descend(100) { loop { sleep } } }.resume }
Fiber.scheduler.run(Meter.new)
