# frozen_string_literal: true

# Fibers that no scheduler runs. Each argument names a case.
require 'fiber' unless Fiber.respond_to?(:current)
require_relative 'helper'

def descend(depth, &block)
  depth == 0 ? yield : descend(depth - 1, &block)
end

def nest(fibers, depth, &block)
  fibers == 0 ? yield : descend(depth) { Fiber.new { nest(fibers - 1, depth, &block) }.resume }
end

def deep
  nest(4, 300) { burn(0.1) }
end

def many
  nest(40, 0) { burn(0.1) }
end

def switching
  numbers = Enumerator.new { |out| loop { out << 1 } }
  from = thread_cpu
  1000.times { numbers.next } while thread_cpu - from < 0.3
end

def on_its_own
  burn(0.1)
end

def transferred
  root = Fiber.current
  Fiber.new { root.transfer(on_its_own) }.transfer
end

ARGV.each { |name| __send__(name) }
