# frozen_string_literal: true

# `hold` keeps the CPU under its caller's stack, with the thread named for the occasion, and notes Ruby's backtrace.
require_relative 'helper'

HOLDS = {}
RESUMERS = []
HOLD_SECONDS = Float(ENV.fetch('HOLD_SECONDS', '0.01'))
# A virtual CPU that stalls has no ticks, though the thread's clock may run on. That costs a hold one slice.
SLICES = 10

# Before 3.4 a rescue or ensure clause is listed as well as its method; since then, in place of it.
def as_since_ruby34(locations)
  [nil, *locations].each_cons(2).reject { |above, _| above&.label&.start_with?('rescue in ', 'ensure in ') }.map(&:last)
end

def frames_of(locations)
  as_since_ruby34(locations).map { |place| [place.label, place.path.to_s, place.lineno] }
end

# Calls a method that resumes a fiber. Ruby's backtrace ends with that fiber, so this notes the frames below it.
def enter(target, method)
  frames = frames_of(caller_locations(0))
  frames.first[2] = __LINE__ + 2
  RESUMERS.unshift([["#{target.class}##{method}", *frames.first.drop(1)], *frames])
  target.__send__(method)
ensure
  RESUMERS.shift
end

def hold(name)
  Thread.current.name = name
  own = frames_of(caller_locations(1))
  # An Enumerator's first frames are in C, and take the place of their caller.
  HOLDS[name] = (own + RESUMERS.flatten(1)).reverse.each_with_object([]) do |(label, *place), frames|
    frames.unshift([label, *(place.last == 0 && frames.any? ? frames.first.drop(1) : place)])
  end
  slices = SLICES
  burn(HOLD_SECONDS / SLICES) while (slices -= 1) >= 0
end

# Where nobody can give the cue, as in a guest, this is the profiler's time to recognise the process.
burn(Float(ENV.fetch('WARM_UP_SECONDS', '0.1'))) unless CUED
