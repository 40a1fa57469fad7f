# frozen_string_literal: true

# Does one thing after another, and reports when each began and ended by the system clock.
require_relative 'helper'

def compute
  burn(0.3)
end

def doze
  sleep 0.3
end

def collect
  10.times { GC.start }
end

# Waits for someone else to set the clock forward.
def await_step
  from = Time.now
  File.write("#{ENV.fetch('TRUTH')}.waiting", '')
  sleep 0.05 until Time.now - from > 3000
end

def compute_later
  burn(0.3)
end

sleep Float(ENV['WARM_UP_SECONDS']) if ENV.key?('WARM_UP_SECONDS') # see hold.rb
spans = ARGV.map do |name|
  sleep 0.1
  from = Time.now.to_f
  send(name)
  [name, [from, Time.now.to_f]]
end
sleep 0.1
tell(spans.to_h)
