# frozen_string_literal: true

# Holds as many million objects as its argument says, times ObjectSpace.dump_all, and then goes on making garbage.
require_relative '../../tests/integration/workloads/helper'
require 'objspace'

# With its name, its tags and its key, it is four objects.
class Customer
  def initialize(number)
    @name = "customer #{number} " * (1 + (number % 8))
    @tags = [number, :new]
  end
end

count = Integer(ARGV[0]) * 1_000_000 / 4
CUSTOMERS = Array.new(count) { |number| Customer.new(number) }
BY_KEY = CUSTOMERS.shuffle(random: Random.new(1)).each_with_index.to_h { |customer, at| ["key #{at}", customer] }
3.times { GC.start }
start = wall_clock
File.open(File::NULL, 'w') { |null| ObjectSpace.dump_all(output: null) }
tell(dump_seconds: wall_clock - start)
loop do
  Array.new(1000) { 'garbage' * 3 }
  sleep 0.001
end
