# frozen_string_literal: true

# Compiles, patches and frees generations of one method, each in a short-lived child too. Its hot line is its number.
require_relative 'helper'

def define(number)
  TOPLEVEL_BINDING.eval(<<~RUBY, "/generation#{number}.rb", 1)
    def work(name)
      label = name.upcase
      i = x = 0#{"\n" * (number - 4)}
      (x = (x + (i * FACTOR)) & 0xffff; i += 1) while i < 100_000
      label.size + x
    end
  RUBY
end

def work_briefly
  from = thread_cpu
  work('a') until thread_cpu - from > 0.015
end

def redefine_factor
  Object.send(:remove_const, :FACTOR)
  Object.const_set(:FACTOR, 7)
end

FACTOR = 7
(4..12).each do |number|
  define(number)
  work_briefly
  redefine_factor
  Process.wait(fork { work_briefly })
  RubyVM::YJIT.code_gc
end
tell
