# frozen_string_literal: true

# A scheduler that resumes its tasks, where async transfers to them. Only timers ever fire.
class ResumingScheduler
  def initialize
    @due = {}
  end

  def fiber(&work)
    Fiber.new(&work).tap(&:resume)
  end

  def kernel_sleep(seconds = nil)
    block(nil, seconds)
  end

  def block(_blocker, seconds = nil)
    @due[Fiber.current] = wall_clock + (seconds || 1e6)
    Fiber.yield
    true
  end

  def io_wait(_io, _events, seconds)
    block(nil, seconds)
  end

  def timeout_after(_seconds, _class, _message)
    yield
  end

  def unblock(_blocker, _fiber); end

  def fiber_interrupt(_fiber, _exception); end

  def close
    until @due.empty?
      fiber, time = @due.min_by(&:last)
      sleep([time - wall_clock, 0].max)
      @due.delete(fiber)
      fiber.resume
    end
  end
end
