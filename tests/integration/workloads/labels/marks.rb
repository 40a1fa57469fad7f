# frozen_string_literal: true

# Puts the truth on the stack: under `inside(name)` is a frame whose file is "in:" and the name.
require_relative '../helper'

MARKS = Hash.new do |marks, name|
  marks[name] = eval('->(&block) { block.call }', TOPLEVEL_BINDING, "in:#{name}")
end
KEPT = []

def inside(name, &block)
  MARKS[name].call(&block)
end

def work
  burn(0.004)
  sleep 0.002
  KEPT << Array.new(300) { Object.new }
end
