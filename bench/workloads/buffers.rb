# frozen_string_literal: true

# Makes large strings and drops them, as fast as it can. They have a capacity but no text, so few pages are touched.
# Usage: buffers.rb BYTES
require_relative 'meter'

bytes = Integer(ARGV.fetch(0))
meter = Meter.new
loop do
  20.times { String.new(capacity: bytes) }
  meter.tick
end
