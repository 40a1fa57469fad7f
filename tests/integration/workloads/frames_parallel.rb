# frozen_string_literal: true

# Three workers at once, as Ractors or as threads. Each counts in a method of its own, and names its thread for it.
require_relative 'hold'

3.times do |index|
  Object.class_eval(<<~RUBY, __FILE__, __LINE__ + 1)
    def worker#{index}(turns)
      turns -= 1 while turns > 0
    end
  RUBY
end

def work(index)
  Thread.current.name = "worker#{index}"
  20.times do
    __send__("worker#{index}", 200_000)
    sleep 0.001
  end
end

skip_teardown
workers = Array.new(3) { |index| Object.const_get(ARGV.fetch(0)).new(index) { |own| work(own) } }
workers.each { |worker| worker.respond_to?(:value) ? worker.value : worker.take }
tell
